"""The GitHub workflows, and the comment that they post through a fake `gh`."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml

from rlperf import cli
from rlperf.scaffold import workflows as scaffold
from tests.support.repos import ROOT, SAMPLES, run, wheel
from tools import workflows


def test_our_workflows_are_those_that_init_writes():
    found = {str(path.relative_to(ROOT)): path.read_text() for path in ROOT.glob(".github/*/rlperf-*.yml")}
    assert found == workflows.OWN, "run `python -m tools.workflows`"


@pytest.mark.parametrize("path", sorted(ROOT.glob(".github/workflows/*.yml")), ids=lambda path: path.stem)
def test_a_workflow_fits_githubs_limits_and_is_safe_from_forks(path):
    text = path.read_text()
    workflow = yaml.safe_load(text)
    triggers = workflow[True]  # to YAML, `on` is true
    assert "secrets." not in text and "pull_request_target" not in text
    if "pull_request" in triggers:
        assert not re.search(r": write|RLPERF_RUNNER|runs-on:.*self-hosted|persist-credentials: true", text)
    if "workflow_run" in triggers:
        assert not re.search(r"\bref:|RLPERF_RUNNER", text)
    assert all(job["timeout-minutes"] < 360 for job in workflow["jobs"].values() if "steps" in job)
    for command in re.findall(r"rlperf ((?:results|check) .*?)(?: >|\)|$)", text, re.MULTILINE):
        cli._parser().parse_args(command.replace('"$SHARD"', "1/1").replace('"$PER_JOB"', "8").split())


FAKE_GH = """
import json, pathlib, sys
state = pathlib.Path(__file__).with_name("comments.json")
comments, path = json.loads(state.read_text()), next(a for a in sys.argv if a.startswith("repos/"))
if path.endswith("/pulls"):
    print(json.dumps([[{"number": 6, "head": {"sha": "other"}}], [{"number": 7, "head": {"sha": "abc"}}]]))
elif "--input" not in sys.argv:
    print(json.dumps([comments]))
else:
    if path == "repos/o/r/issues/7/comments":
        comments.append({"id": 2, "user": {"login": "github-actions[bot]"}})
    else:
        assert path == "repos/o/r/issues/comments/2" and "PATCH" in sys.argv
    comments[-1].update(json.load(sys.stdin))
    state.write_text(json.dumps(comments))
    print("{}")
"""


def test_one_comment_is_kept_up_to_date(tmp_path):
    (tmp_path / "gh.py").write_text(FAKE_GH)
    (tmp_path / "gh").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$0.py" "$@"\n')
    (tmp_path / "gh").chmod(0o755)
    quoted = {"id": 1, "user": {"login": "somebody"}, "body": "<!-- rlperf check -->"}
    (tmp_path / "comments.json").write_text(json.dumps([quoted, {"id": 0, "user": None, "body": ""}]))
    event = {"repository": {"full_name": "o/r"}, "workflow_run": {"head_sha": "abc", "html_url": "run"}}
    (tmp_path / "event").write_text(json.dumps(event))
    (tmp_path / "reports").mkdir()
    for expected in "did not finish", "there is a regression":
        variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GITHUB_EVENT_PATH": str(tmp_path / "event")}
        run("rlperf", "results", "comment", tmp_path / "reports", cwd=ROOT, **variables)
        theirs, _, ours = json.loads((tmp_path / "comments.json").read_text())
        assert theirs == quoted and expected in ours["body"]
        (tmp_path / "reports/shard-1.json").write_bytes((SAMPLES / "check-v1.json").read_bytes())


def test_a_shard_ends_well_before_its_job_is_killed():
    job = yaml.safe_load(workflows.OWN[".github/workflows/rlperf-check.yml"])["jobs"]["shard"]
    assert int(re.search(r"--deadline (\d+)m", str(job))[1]) + 10 <= job["timeout-minutes"]


def test_a_self_hosted_runner_needs_no_sudo_and_keeps_no_earlier_install(tmp_path):
    python = "{}.{}".format(*sys.version_info)
    text = scaffold.workflows(branch="main", python=python, packages="./*.whl", config=None, shards=1)
    steps = yaml.safe_load(text[".github/workflows/rlperf-benchmark.yml"])["jobs"]["measure"]["steps"]
    (set_up,) = (step for step in steps if "setup-python" in step.get("uses", ""))
    assert set_up["if"] == "${{ runner.environment == 'github-hosted' }}"
    wheel(tmp_path, "rlperf", "1.0", "print('this one')")
    variables = {"RUNNER_TEMP": str(tmp_path / "a b"), "GITHUB_PATH": str(tmp_path / "path")}
    variables["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"  # it has another rlperf
    install = next(step["run"] for step in steps if "run" in step)
    subprocess.run(["bash", "-e", "-c", install], cwd=tmp_path, env=os.environ | variables, check=True)
    installed = [(tmp_path / "path").read_text().strip() + "/python", "-m", "rlperf"]
    assert subprocess.check_output(installed, cwd=tmp_path, text=True) == "this one\n"
