"""Two sides share their dependencies' equal libraries, and never one that differs."""

import errno
import mmap
import os
import sys

import psutil
import pytest

from rlperf.paired.libraries import cache_in_small_pages, require_unchanged, share, unshare
from tests.support.repos import write

LIBRARIES = {
    "a/core.cpython-312-darwin.so": "one",
    "a/.dylibs/libb.dylib": "two",
    "a.libs/libc.so.5.0": "six",
}


def package(name, files):
    return files | {f"{name}-1.dist-info/RECORD": "".join(f"{path},,\n" for path in files)}


PACKAGES = {
    **package("a", LIBRARIES | {"a/also.py": "", "a/notes.so.txt": ""}),
    **package("project", {"project/own.so": "ten", "project-1.dist-info/direct_url.json": "{}"}),
    "copied/own.so": "ten",
}


@pytest.fixture
def folders(tmp_path):
    for name in "base", "head":
        write(tmp_path / name, PACKAGES)
    return tmp_path / "base", tmp_path / "head"


def shared(base, head):
    return {name for name in PACKAGES if (base / name).samefile(head / name)}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_equal_libraries_become_one_file_until_they_are_parted(folders):
    for _ in range(2):
        share(*folders)
        assert shared(*folders) == set(LIBRARIES) and contents(folders[1]) == PACKAGES
    unshare(folders[1])
    assert not shared(*folders) and contents(folders[1]) == PACKAGES


def test_the_projects_own_libraries_may_differ(folders):
    write(folders[1], {"project/own.so": "new", "copied/own.so": "new"})
    share(*folders)
    assert shared(*folders) == set(LIBRARIES)


@pytest.mark.parametrize("change", [*({name: "ten"} for name in LIBRARIES), package("new", {"new.so": ""})])
def test_none_is_shared_if_one_differs(folders, change):
    write(folders[1], change)
    share(*folders)
    assert not shared(*folders) and contents(folders[1]) == PACKAGES | change


def test_a_rebuilt_library_of_the_same_size_and_date_is_told_apart(folders):
    base, head = folders
    for text in "one", "ten":
        (rebuilt := head / "a/core.cpython-312-darwin.so").unlink()
        rebuilt.write_text(text)
        os.utime(rebuilt, (0, 0))
        share(base, head)
        assert rebuilt.read_text() == text


def test_only_a_write_that_reaches_both_sides_is_refused(folders):
    (base, head), (replaced, removed, written) = folders, LIBRARIES
    os.utime(base / written, (0, 0))
    linked = share(base, head)
    for name in replaced, removed:
        (base / name).unlink()
    write(base, {replaced: "new", "project/own.so": "new"})
    require_unchanged(linked)
    (head / written).write_text("ten")
    with pytest.raises(RuntimeError, match=r"libc\.so\.5\.0 was written to"):
        require_unchanged(linked)


def test_a_link_to_another_place_does_not_count_as_shared(folders, tmp_path):
    base, head = folders
    write(head, {"a.libs/libc.so.5.0": "ten"})
    os.link(base / "a.libs/libc.so.5.0", tmp_path / "an installer's cache")
    assert not share(base, head)


def test_the_copies_stay_where_there_are_no_hard_links(folders, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    share(*folders)
    assert not shared(*folders)


@pytest.mark.skipif(sys.platform != "linux", reason="it is about Linux's page cache")
def test_how_a_library_was_written_does_not_change_its_resident_size(tmp_path):
    size = 2**24

    def resident(path):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
            assert mapped[:: 2**21] == b"x" * 8
            return next(one.rss for one in psutil.Process().memory_maps() if one.path == str(path.resolve()))

    paths = {piece: tmp_path / f"{piece}.so" for piece in (4096, size)}
    for piece, path in paths.items():
        with path.open("wb", buffering=0) as file:
            for _ in range(size // piece):
                file.write(b"x" * piece)
    if resident(paths[size]) < 2 * resident(paths[4096]):
        pytest.skip("this file system caches both alike")
    cache_in_small_pages(tmp_path)
    assert resident(paths[size]) == pytest.approx(resident(paths[4096]), rel=0.2)
