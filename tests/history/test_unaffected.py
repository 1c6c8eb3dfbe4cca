"""`asv run` copies the result of an unaffected case, and a copy is no new evidence."""

import random

from rlperf.history import results, series
from tests.history.test_changes import POSITIONS, entries, found, measured
from tests.support import made_up
from tests.support.repos import SAMPLES, commit, run
from tests.support.toy_projects import asv, compared, file_of, result_of

CHOSEN = "-b", r"time_it\('a'|size"


def test_a_case_is_measured_when_its_inputs_change_and_twice_when_it_moves(repo, monkeypatch):
    monkeypatch.delenv("RLPERF_ALL")
    first = commit(repo, {"README.md": ""})
    asv(repo, "run", "HEAD^!", *CHOSEN)
    second = commit(repo, {"README.md": "More"})
    assert f"To measure it: asv run '{second[:8]}^!'" in asv(repo, "compare", "HEAD~1", "HEAD", status=1)
    said = asv(repo, "run", "HEAD^!", *CHOSEN)
    assert "2 of 2 cases unaffected" in said and "baseline" not in said
    copy, origin = result_of(repo), result_of(repo, first)
    assert (copy.copied_from, copy.value, copy.alone) == (first, origin.value, None)
    assert "project/toy.py" in file_of(repo).inputs.get(copy.inputs).names
    assert "one measurement: 2 of the cases" in asv(repo, "compare", "HEAD~1", "HEAD")

    hidden = repo.parent / "hidden"  # outside the repository
    commit(repo, {"toy.py": f"import os; a = b = 3 + 3 * os.path.exists({str(hidden)!r})"})
    assert "1 case a second time" in asv(repo, "run", "HEAD^!", *CHOSEN)
    moved = result_of(repo)
    assert (moved.ratio, moved.first[0], moved.copied_from) == (3, moved.value, None)
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD")) == ("+", "3.00")

    commit(repo, {"README.md": "Still more"})
    asv(repo, "run", "HEAD^!", *CHOSEN)
    assert result_of(repo).copied_from
    # The weekly run finds what no input shows. Nothing is then copied from it.
    hidden.touch()
    said = run("rlperf", "results", "measure", "--recent=1", *CHOSEN, cwd=repo, RLPERF_ALL="true")[0]
    assert "though all that it is seen to use" in " ".join(said.split())
    assert (result_of(repo).ratio, result_of(repo).copied_from, result_of(repo).inputs) == (6, None, None)


def test_copies_open_and_are_written_back_whole(tmp_path):
    file = results.read(sample := SAMPLES / "results-v3.json")
    copy = file.benchmarks["b.Work.time_it"].cases["'a'",]
    assert copy.copied_from and copy.first and "project/toy.py" in file.inputs.get(copy.inputs).names
    file.write(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == sample.read_text()


def history(rows):
    """Each row is a measurement's value and inputs, with any more entries; or None for a copy."""
    runs, rng = [], random.Random(0)
    for number, row in enumerate(rows):
        if row:
            value, inputs, *more = row
            origin, cell = number, made_up.noisy(rng, value * 1e-6, 0.007) | {"inputs": inputs} | dict(more)
        runs.append(measured(number, [cell | {"copied_from": None if row else str(origin)}]))
    return runs


def test_copies_of_one_far_measurement_prove_no_more_than_it():
    steady, far = [(1, str(n)) for n in range(12)], (1.04, "far")
    assert found(history([*steady, far, *[None] * 20])) == []
    assert found(history([*steady, *((1.04, f"x{n}") for n in range(21))])) == [(None, 12)]


def test_a_second_measurement_confirms_a_step_after_the_last_copy():
    first = "first", [1.1e-6, 1.08e-6, 1.12e-6]
    runs = history([*((1, str(n)) for n in range(9)), None, None, (1.1, "new", first), None])
    ((change,),) = (entry.changes for entry in entries(runs))
    assert (change.before.commit, change.after.commit, change.runs_after) == ("10", "11", 2)
    (whole,) = series.histories(runs, POSITIONS)
    assert len(whole.points["b", ("0",)]) == 13


def test_a_step_lies_only_where_the_inputs_changed():
    rows = [(1, "a")] * 8 + [(1.05, "b")] + [(1.2, "b")] * 8
    assert found(history(rows)) == [(None, 8)]
    assert found(history([(value, "a") for value, _ in rows])) == []
