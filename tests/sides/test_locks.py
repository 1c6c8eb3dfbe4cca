import os

from rlperf.sides.locks import alone_in, remove_unused


def test_the_cache_is_bounded_and_spares_what_is_in_use(tmp_path):
    for age, name in enumerate(["newest", "orphan", "third", "fourth", "busy"]):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (0, (tmp_path / name).stat().st_mtime - age))
    with alone_in(tmp_path / "busy", "nobody"):
        os.utime(tmp_path / "busy", (0, 0))
        remove_unused(tmp_path, 3, lambda folder: folder.name == "orphan")
    assert sorted(os.listdir(tmp_path)) == ["busy", "newest", "third"]
    remove_unused(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["newest", "third"]
