"""A made-up history that holds each thing that the dashboard has to get right."""

import math

from tests.support import made_up
from tests.support.repos import git

ODD = "=a\nb | <script>window.hacked = 1</script><b>x</b>"
SIZES = [1, 100, 4096]
GRIDS = {
    "vector.Mlx": {
        "env": ["CartPole-v1", "Pendulum-v1"],
        "num_envs": SIZES,
        "device": ["cpu", "gpu"],
        "form": ["fused"],
    },
    "vector.Numpy": {"num_envs": SIZES},
    "vector.Async": {"env": ["CartPole-v1"], "num_envs": SIZES},
    "codec.Odd": {"text": [ODD]},
    "codec.Many": {"elements": list(range(1, 251))},
    "replay.Add": {"rows": list(range(1, 8))},
    "wire.Send": {"size": SIZES, "transport": ["zmq", "grpc"]},
    "misc.Spin": {},
    "misc.Wide": {},
    "misc.Creep": {},
    "misc.Gap": {"env": ["Taxi-v4"]},
    "misc.Restarted": {},
}
STEP = {"chart": "Step", "axis": "num_envs"}
ATTRIBUTES = {
    "vector.Mlx": STEP | {"label": "MLX", "headline": {"env": "CartPole-v1", "num_envs": 4096}},
    "vector.Numpy": STEP | {"label": "NumPy <i>"},
    "vector.Async": STEP | {"label": "Async"},
    "codec.Odd": {"work_unit": "byte", "headline": {}},
    "wire.Send": {"chart": "Wire", "axis": "size"},
}
SUITE = {
    f"{name}.track_time": made_up.benchmark(
        f"{name}.track_time", grid, summary=f"What {name} measures.", **ATTRIBUTES.get(name, {})
    )
    for name, grid in GRIDS.items()
}

COMMITS = 30
PAIRING, SLOWER, BACK, SYSTEM, BASELINE, PIN, GAP, FILTERED = 4, 8, 18, 12, 14, 20, 25, 29
UNMEASURED = (23, 24)


def unpaired(seconds, day):
    interval = {"stats_ci_99_a": seconds * day * 0.98, "stats_ci_99_b": seconds * day * 1.02}
    return {"result": seconds * day, "reference": 1e-4 * day, **interval}


def values(n):
    day = 2 if n == FILTERED else 1.8 if n in (2, 3, 10, 11) else 1

    def cell(level, ratio=1.0, day=day, **options):
        if n < PAIRING:
            return unpaired(level * ratio, day)
        baseline = "old" if n < BASELINE else "new"
        return made_up.paired(level * ratio, level=level, day=day, baseline=baseline, **options)

    skip = {"result": math.nan, "skipped": "this machine has no Metal GPU"}
    # A spin takes as long on a slow day, but its level was set on a day when it was disturbed.
    spin = cell(1.25e-4, day=0.8) if n >= PAIRING else unpaired(1e-4, 1) | {"reference": 1e-4 * day}
    restarted = {"series": "s2", "follows": ["s1"]} if n >= 16 else {}
    found = {
        "vector.Mlx": {
            case: cell(4.096e-5 / case[1]) if case[2] == "cpu" else skip
            for case in made_up.cases(GRIDS["vector.Mlx"])
        },
        "vector.Numpy": {(size,): cell(1e-7) for size in SIZES},
        "vector.Async": {("CartPole-v1", size): cell(1e-3) for size in SIZES},
        "codec.Odd": {(ODD,): cell(2.5e-10, 2 if n >= PIN else 1)},
        "replay.Add": {(rows,): cell(1e-6, 1.15 if SLOWER <= n < BACK else 1) for rows in range(1, 8)},
        "wire.Send": {case: unpaired(1e-6, day) for case in made_up.cases(GRIDS["wire.Send"])},
        "misc.Spin": {(): spin},
        "misc.Wide": {(): {"result": 1 / 105e3, "stats_ci_99_a": 1 / 108e3, "stats_ci_99_b": 1 / 59e3}},
        "misc.Creep": {(): cell(1e-6, 1.01 ** min(max(n - 6, 0), 10)) | {"remark": "no episode ended"}},
        "misc.Gap": {("Taxi-v4",): cell(1e-6, 1.05 if n >= GAP else 1)},
        "misc.Restarted": {(): cell(3e-6 if restarted else 1e-6) | restarted},
    }
    if n == FILTERED:
        found = {name: dict(list(found[name].items())[:1]) for name in ("vector.Numpy", "wire.Send")}
    return {f"{name}.track_time": cases for name, cases in found.items()}


def make(repo):
    """Returns the commits, and one more that was measured and then amended."""
    hashes = made_up.repository(repo, [f"Commit {n} <u>" for n in range(COMMITS)])
    git(repo, "remote", "add", "origin", "https://user:secret@example.invalid/team/toy.git")
    for n in set(range(COMMITS)) - set(UNMEASURED):
        file = made_up.result_file(hashes[n], values(n), date=made_up.date(n))
        if n >= PAIRING:
            file.lineage, file.system = "one", "Linux 6.1" if n < SYSTEM else "Linux 6.2"
        made_up.store(repo / "results", made_up.pinned(file, mlx="0.1" if n < PIN else "0.2"))

    git(repo, "commit", "--allow-empty", "--message", "Slow")
    vanished = git(repo, "rev-parse", "HEAD")
    git(repo, "commit", "--allow-empty", "--amend", "--message", "Mended")
    slow = {
        "wire.Send.track_time": {(1, "zmq"): 1e-5},
        "codec.Odd.track_time": {(ODD,): made_up.paired(1e-8)},
    }
    made_up.store(repo / "results", made_up.pinned(made_up.result_file(vanished, slow), mlx="0.2"))

    twice = {"vector.Numpy.track_time": {(size,): made_up.paired(4e-7, level=4e-7) for size in SIZES}}
    made_up.store(repo / "results", made_up.result_file(hashes[5], twice, "new-machine"))
    (repo / "results/test-machine/cut-env.json").write_text('{"commit_ha')
    made_up.configure(repo, SUITE)
    return hashes, vanished
