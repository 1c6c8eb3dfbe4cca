"""Series and baselines through real asv. Costs go to a fake clock; SLOW is the machine's slowness."""

import json
import shutil
from pathlib import Path

import pytest

from rlperf.history import merging, results
from tests.support.repos import ROOT, commit, git, release, wheel, write
from tests.support.toy_projects import (
    HISTORY_SUITE,
    A,
    asv,
    compared,
    config,
    file_of,
    marks,
    result_of,
)

pytestmark = [pytest.mark.long]


def test_a_slow_day_a_raised_pin_and_a_fresh_clone_make_one_history(repo, home):
    asv(repo, "run")
    first = result_of(repo)
    assert first.value == first.statistics.ci_99_a == first.statistics.ci_99_b == 1e-3 and first.pairs == 0
    assert file_of(repo).benchmarks["b.track_size"].cases[()].reason and file_of(repo).complete

    commit(repo, {"toy.py": "a = 1; b = 1.1"})
    asv(repo, "run", "-b", "Work", "--interleave-rounds", "--record-samples", SLOW="2")
    asv(repo, "run", "-b", "Work", "--append-samples", SLOW="2")
    table = asv(repo, "compare", "--factor", "1.05", "HEAD~1", "HEAD")
    assert (compared(table), compared(table, "b")) == ((" ", "1.00"), ("+", "1.10"))
    point = result_of(repo, case="b")
    assert [getattr(point, key) for key in ("value", "level", "ratio", "measured", "alone")] == pytest.approx(
        [1.1e-3, 1e-3, 1.1, 2.2e-3, 2e-3]
    )
    assert len(point.samples) == point.pairs == 10 and point.baseline == first.build

    commit(repo, config(home, "2.0"))
    shutil.rmtree(home / "env/baselines")
    asv(repo, "run", *A, SLOW="3")
    table = asv(repo, "compare", "HEAD~1", "HEAD")
    assert compared(table) == ("+", "1.50") and "toydep 1.0 to 2.0" in table
    assert file_of(repo).builds[first.build].packages["toydep"] == "1.0" and not file_of(repo).backfill

    asv(repo, "run", *A, "HEAD~1^!")
    assert file_of(repo, "HEAD~1").backfill
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD")) == ("+", "1.50")


OWN_CLASSES = """
import sys
sys.path.insert(0, code["RLPERF"])
from rlperf.tracking import Benchmark

class Timed(Benchmark):
    version = "1"
    def workload(self):
        return self.call(lambda: now.__setitem__(0, now[0] + 1e-3 * code["a"]))
"""


def test_a_released_series_goes_on_against_a_baseline_that_holds_the_older_rlperf(repo, home, tmp_path):
    older = release("94d8baf", tmp_path / "older")
    suite = HISTORY_SUITE + OWN_CLASSES
    pins = config(home, matrix={"req": {"toydep": ["1.0"], "numpy": [""]}})
    commit(repo, pins | {"benchmarks/b.py": suite, "toy.py": f"a = b = 1; RLPERF = {str(older)!r}"})
    asv(repo, "run", *A, "-b", "Timed|size", PYTHONPATH=str(older))
    (path,) = (repo / "results/box").glob(f"{git(repo, 'rev-parse', 'HEAD')[:8]}-*.json")
    stored, first = path.read_bytes(), result_of(repo)
    assert b'"units"' not in stored

    commit(repo, {"toy.py": f"a = b = 2; RLPERF = {str(ROOT)!r}"})
    asv(repo, "run", *A, "-b", "Timed|size", SLOW="3")
    assert (result_of(repo).series, result_of(repo).baseline) == (first.series, first.build)
    assert marks(asv(repo, "compare", "HEAD~1", "HEAD")) == {
        "b.Work.time_it('a')": ("+", "2"),
        "b.Timed.track_time": ("+", "2"),
        "b.track_size": (" ", "1"),
    }
    assert path.read_bytes() == stored


def test_links_to_another_baseline(repo):
    asv(repo, "run", *A)
    commit(repo, {"toy.py": "a = 2"})
    asv(repo, "run", *A, SLOW="3", RLPERF_PAIRING="new-baseline")
    commit(repo, {"toy.py": "a = 3"})
    asv(repo, "run", *A, SLOW="5")
    assert (result_of(repo).baseline, result_of(repo).value) == (
        result_of(repo, "HEAD~1").build,
        pytest.approx(3e-3),
    )

    # History is rewritten, and the baseline's commit goes with it.
    kept = result_of(repo)
    git(repo, "reset", "--hard", "HEAD~2")
    commit(repo, {"toy.py": "a = 4"})
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "--prune=now")
    assert "cannot be built" in asv(repo, "run", *A, SLOW="7")
    assert (result_of(repo).series, result_of(repo).value) == (kept.series, pytest.approx(4e-3))


def test_a_shallow_clone_fetches_the_baseline_or_stores_nothing(repo):
    asv(repo, "run", *A)
    first = result_of(repo)
    commit(repo, {"toy.py": "a = 4"})
    shallow = repo.with_name("shallow")
    git(repo, "clone", "--depth=1", repo.as_uri(), str(shallow))
    shutil.copytree(repo / "results", shallow / "results")
    git(shallow, "remote", "set-url", "origin", str(repo.with_name("absent")))
    assert "This clone is shallow" in asv(shallow, "run", *A, status=2)
    assert results.paths(shallow / "results") == [
        shallow / path.relative_to(repo) for path in results.paths(repo / "results")
    ]
    git(shallow, "remote", "set-url", "origin", repo.as_uri())
    asv(shallow, "run", *A, SLOW="7")
    assert (result_of(shallow).baseline, result_of(shallow).value) == (first.build, pytest.approx(4e-3))


@pytest.mark.parametrize("named_in", ["the command", "a requirements file"])
def test_a_baseline_gets_a_private_package_from_where_it_came(repo, home, tmp_path, named_in):
    (private := tmp_path / "private index").mkdir()
    options = f"--no-index --find-links '{private}'"
    is_inline = named_in == "the command"
    command = f"python -m pip install {options * is_inline} -r {{conf_dir}}/needs.txt"
    for version in 1, 2:
        wheel(private, "private", f"{version}.0", f"a = {version}")
        needs = f"{options * (not is_inline)}\nprivate=={version}.0"
        files = {"toy.py": "from private import a", "needs.txt": needs}
        commit(repo, config(home, install_command=[command]) | files)
        asv(repo, "run", *A)
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD")) == ("+", "2.00")


def test_a_baseline_under_the_config_of_init_gets_its_own_release_of_a_private_package(repo, home, tmp_path):
    (index := tmp_path / "private").mkdir()
    command = "in-dir={env_dir} {rlperf_python} -m rlperf.dependencies {env_dir} {build_dir}"
    files = {
        "toy.py": "from inhouse import a",
        "requirements.txt": f"--no-index\n--find-links {index}\ninhouse",
    }
    for version in 1, 2:
        wheel(index, "inhouse", f"{version}.0.1", f"a = {version}")
        commit(repo, config(home, install_command=[command]) | files)
        asv(repo, "run", *A)
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD")) == ("+", "2.00")


def test_a_new_series_where_no_link_can_be_made(repo):
    # It is not committed, so the baseline has no copy of it.
    write(repo, {"benchmarks/b.py": HISTORY_SUITE + "Work.version = '1'"})
    asv(repo, "run", *A)
    write(repo, {"benchmarks/b.py": HISTORY_SUITE + "Work.version = '1'; code['new']"})
    commit(repo, {"toy.py": "a = new = 1"})
    assert "a new series starts here" in asv(repo, "run", *A, SLOW="2")
    table = asv(repo, "compare", "HEAD~1", "HEAD")
    assert compared(table) == ("x", "n/a") and "different levels" in table
    asv(repo, "publish")
    (graph,) = (
        path for path in (repo / "html/graphs").rglob("b.Work.time_it.json") if "summary" not in path.parts
    )
    assert [values[0] for _, values in json.loads(graph.read_text()) if values and values[0]] == [2e-3]

    # Dropping the new series, as docs/history.md describes, brings the old one back.
    (path,) = (repo / "results/box").glob(f"{git(repo, 'rev-parse', 'HEAD')[:8]}-*.json")
    path.unlink()
    write(repo, {"benchmarks/b.py": HISTORY_SUITE + "Work.version = '1'"})
    commit(repo, {})
    asv(repo, "run", *A, SLOW="2")
    assert compared(asv(repo, "compare", "HEAD~2", "HEAD")) == (" ", "1.00")


def test_of_two_clones_series_the_stored_one_wins(repo):
    commit(repo, {})
    other = Path(shutil.copytree(repo, repo.with_name("other")))
    asv(other, "run", *A, SLOW="2")
    asv(repo, "run", *A, "HEAD~1^!")
    warnings = []
    merging.merge(other / "results", repo / "results", warnings.append)
    assert "quarantined" in warnings[0] and result_of(repo).level == 2e-3
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD"))[1] == "n/a"
    asv(repo, "run", *A, "--skip-existing", SLOW="3")
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD")) == (" ", "1.00")


def test_a_package_that_one_commit_installs_does_not_stay(repo, home):
    wheel(home, "slowdep", "1.0", "")
    code = "import importlib.util; a = 5 if importlib.util.find_spec('slowdep') else 1"
    install = config(home, install_command=["python -m pip install --no-index -r needs.txt"])
    for needs in "slowdep", "":
        commit(repo, install | {"toy.py": code, "needs.txt": needs})
        asv(repo, "run", *A)
    table = asv(repo, "compare", "HEAD~1", "HEAD")
    assert compared(table) == ("-", "0.20") and "slowdep 1.0 to none" in table
