"""Result files: their formats, their merging, and reading thousands of them."""

import json
import math
import os

import pytest
from asv.results import Results
from hypothesis import given
from hypothesis import strategies as st

from rlperf.history import merging, outlines, results
from rlperf.history.ledger import Key, Ledger
from tests.support import made_up
from tests.support.made_up import in_series, numbers
from tests.support.repos import ROOT, SAMPLES, write


def in_todays_version(sample):
    return sample.read_text().replace('"rlperf.results","version":2', '"rlperf.results","version":3')


def test_the_released_format_opens():
    file = results.read(SAMPLES / "results-v1.json")
    cells = file.benchmarks["b.track_time"].cases
    assert (cells["'cpu'",].value, cells["'cpu'",].reference) == (0.5, 1e-4)
    assert cells["'gpu'",].reason == "no GPU"


def test_paired_results_open_and_are_written_back_whole(tmp_path):
    file = results.read(SAMPLES / "results-v2.json")
    for cell in file.benchmarks["codec.WholeArrays.track_time"].cases.values():
        assert cell.value == pytest.approx(cell.level * cell.ratio, rel=1e-3)
        assert file.builds[cell.baseline].packages["mlx"] == "0.32.5"
    assert all(key == build.id for key, build in file.builds.items())
    file.write(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == in_todays_version(SAMPLES / "results-v2.json")


def test_units_and_failures_open_and_are_written_back_whole(tmp_path):
    file = results.read(sample := SAMPLES / "results-v2-units.json")
    rate, flaky, nan = (file.benchmarks[f"b.track_{name}"] for name in ("rate", "flaky", "nan"))
    assert (rate.unit, rate.higher_is_better, rate.cases[()].value) == ("steps/s", True, 500)
    assert flaky.cases[()].value == 1 and "invalid literal" in flaky.cases[()].failure.cause
    assert "NaN" in nan.cases[()].cause
    file.write(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == in_todays_version(sample)


def test_levels_with_their_errors_open_and_are_written_back_whole(tmp_path):
    file = results.read(sample := SAMPLES / "results-v2-levels.json")
    cells = [
        cell for cell in file.benchmarks["env.Reset.track_time"].cases.values() if hasattr(cell, "alone")
    ]
    assert cells and all(0 < cell.alone_error < 1 and 5e-5 < cell.reference < 2e-4 for cell in cells)
    file.write(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == in_todays_version(sample)


def test_the_committed_results_open():
    for path in results.paths(ROOT / "results"):
        assert numbers(path)
        assert results.read(path).header.params["machine"] == path.parent.name


CELLS = st.dictionaries(
    st.tuples(st.integers(0, 2), st.sampled_from("ab")), st.sampled_from([1.0, 2.0, math.nan])
)


@given(runs=st.lists(CELLS, min_size=1, max_size=4))
def test_merging_keeps_the_last_number_of_each_case(tmp_path_factory, runs):
    folder, expected = tmp_path_factory.mktemp("results"), {}
    path = folder / "all/test-machine/00000000-env.json"
    for date, cells in enumerate(runs):
        made_up.store(folder / "new", made_up.result_file("0" * 40, {"b": cells}, date=date + 1))
        merging.merge(folder / "new", folder / "all", pytest.fail)
        expected |= {("b", tuple(map(repr, p))): value for p, value in cells.items() if not math.isnan(value)}
    assert numbers(path) == expected
    for (name, params), value in expected.items():
        assert Results.load(str(path)).get_result_value(name, [[p] for p in params]) == [value]


def test_a_newer_file_is_never_overwritten(tmp_path):
    document = json.loads((SAMPLES / "results-v1.json").read_text())
    document["rlperf"]["version"] = 99
    (tmp_path / "file.json").write_text(json.dumps(document))
    with pytest.raises(results.NewerResultFile):
        results.read_or_set_aside(tmp_path / "file.json")
    assert os.listdir(tmp_path) == ["file.json"]


def test_a_long_history_is_read_whole_only_where_a_baseline_may_be(tmp_path, monkeypatch):
    hashes = [f"{number:08x}" * 5 for number in range(100)]
    for number, hash_ in enumerate(hashes):
        made_up.store(tmp_path, file := in_series(hash_, "1", 1.0, 1000 if number == 7 else number))
    case = file.benchmarks["b"].cases[()]
    file.benchmarks["b"].cases[()] = case._replace(build="last", value=3.0)
    made_up.store(tmp_path, file)
    (tmp_path / f"test-machine/{hashes[50][:8]}-env.json").write_text("{")
    read, whole = [], results.read
    monkeypatch.setattr(results, "read", lambda path: read.append(int(path.name[:8], 16)) or whole(path))
    found = Ledger(tmp_path / "test-machine", hashes).candidates(Key("lineage", "b", "1", ()))
    assert [(one.build, one.level) for one in found] == [("x", 1), ("last", 3)]
    assert read == [7, *range(88, 100)]


def series_in(folder):
    return Ledger(folder / "test-machine").series(Key("lineage", "b", "1", ()))


def test_a_file_is_parsed_once_and_again_whenever_its_bytes_change(tmp_path, monkeypatch):
    monkeypatch.setenv("RLPERF_CACHE_DIR", str(tmp_path / "cache"))
    made_up.store(tmp_path, in_series("a" * 40, "first", 1.0, 1))
    assert series_in(tmp_path) == {"first"}
    with monkeypatch.context() as patch:
        patch.setattr(results, "load", lambda path, **_: pytest.fail(f"{path} was parsed again"))
        assert series_in(tmp_path) == {"first"}
    (path,) = results.paths(tmp_path)
    before = path.stat()
    path.write_text(path.read_text().replace("first", "other"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert series_in(tmp_path) == {"other"}
    path.write_text("{")
    assert not series_in(tmp_path)


@pytest.mark.parametrize("in_the_way", ["cache", "cache/outlines.sqlite"])
def test_a_cache_that_cannot_be_used_changes_nothing(tmp_path, monkeypatch, in_the_way):
    monkeypatch.setenv("RLPERF_CACHE_DIR", str(tmp_path / "cache"))
    write(tmp_path, {in_the_way: "no database" * 100})
    made_up.store(tmp_path, in_series("a" * 40, "first", 1.0, 1))
    assert series_in(tmp_path) == {"first"}


def test_the_cache_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("RLPERF_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(outlines, "_MOST_CACHED", 3)
    for name in "abcde":
        made_up.store(tmp_path, in_series(name * 40, name, 1.0, 1))
    assert series_in(tmp_path) == set("abcde")
    with outlines._cache() as cache:
        assert len(cache) == 3
