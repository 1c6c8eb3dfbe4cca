"""`asv compare` on results that are made up."""

import dataclasses

from tests.support import made_up
from tests.support.repos import run


def exactly(seconds):
    return {"result": seconds}


def test_results_from_before_the_plugin_are_said_not_to_be_compared(tmp_path):
    hashes = made_up.history(tmp_path, [{"b": exactly(1.0)}, None])
    file = made_up.pinned(made_up.result_file(hashes[1], {"b": {(): exactly(2.0)}}), numpy="2")
    file.header = dataclasses.replace(file.header, env_vars={"RLPERF_BLAS": "openblas"})
    made_up.store(tmp_path / "results", file)
    assert "unrelated environments" in run("asv", "compare", *hashes, cwd=tmp_path)[0]
