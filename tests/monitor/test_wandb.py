"""WandbSink beside a run's owner, read back from real offline runs."""

import json

import pytest

from rlperf.monitor import TrainMonitor, WandbSink
from tests.support.toy_envs import Counting, play


@pytest.fixture(scope="module")
def wandb(tmp_path_factory):
    import wandb

    folder = str(tmp_path_factory.mktemp("wandb"))
    with pytest.MonkeyPatch.context() as patch:
        for name in "DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR":
            patch.setenv(f"WANDB_{name}", folder)
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        yield wandb
        wandb.teardown()


def stored(path):
    """The rows, and each metric's axis. The file is a LevelDB log, here of less than one block."""
    from wandb.proto.wandb_internal_pb2 import Record

    with open(path, "rb") as file:
        data, rows, axes = file.read()[7:], [], {}
    while data:
        size = int.from_bytes(data[4:6], "little")
        record, data = Record.FromString(data[7 : 7 + size]), data[7 + size :]
        if record.HasField("history"):
            rows.append(
                {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in record.history.item}
            )
        axes[record.metric.name] = record.metric.step_metric
    return rows, axes


def test_no_row_is_lost_whichever_way_the_owner_logs(wandb):
    env = TrainMonitor(Counting(), [WandbSink()], action_samples=0)  # one sink, through three runs
    for numbering in (lambda n: n, lambda n: 100 * n, lambda n: None):
        run, first = wandb.init(), env.episodes
        path = run.settings.sync_file
        for n in range(4):
            env.record_metrics({"loss": 0.5})
            play(env, 3)
            wandb.log({"own": n}, step=numbering(n))
        wandb.finish()
        wandb.teardown()  # older releases write the file only now
        rows, axes = stored(path)
        assert [row["own"] for row in rows if "own" in row] == [0, 1, 2, 3]
        assert [row["episode/episodes"] - first for row in rows if "episode/return" in row] == [*range(1, 13)]
        assert axes["loss"] == axes["episode/return"] == "steps"
