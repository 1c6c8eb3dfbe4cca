"""`rlperf compare`, in a folder that is no repository."""

import json
import os

import pytest

from rlperf.cli import options
from tests.support.repos import ROOT, run, write

ENV = "tests.support.ports:Slippery"


@pytest.fixture
def compare(tmp_path):
    def command(*arguments, status=0):
        return run("rlperf", "compare", *arguments, cwd=tmp_path, status=status, PYTHONPATH=str(ROOT))

    return command


def test_a_port_with_other_random_numbers_is_alike_at_each_count(compare, tmp_path):
    arguments = "--num-envs", "1,3", "--same-output", "--json", "--markdown=pr.md", "--plot=rates.svg"
    report = json.loads(compare(ENV, f"{ENV} cost=2 draws=3", *arguments)[0])
    steps = {case["num_envs"]: case for case in report["cases"] if case["operation"] == "step"}
    assert {count: (case["ratio"], case["output"]) for count, case in steps.items()} == {
        1: (pytest.approx(2), "alike"),
        3: (pytest.approx(2), None),
    }
    assert (report["format"], report["base"]["label"], report["exit_status"]) == ("rlperf.check", ENV, 0)
    heading, *rest = (tmp_path / "pr.md").read_text().strip().splitlines()
    assert "steps 2.00x slower (2.00 to 2.00) at 3 envs, and behaves alike over" in heading
    assert "| 3 | 10.0k steps/s | 5.00k steps/s | 0.50x |" in "".join(rest)
    assert "starts" in "".join(rest) and "holds" in "".join(rest) and "gymnasium" in rest[-1]
    assert "draws=3" in (tmp_path / "rates.svg").read_text()


def test_equal_seeds_are_compared_step_by_step_and_a_far_faster_env_is_timed_right(compare):
    arguments = f"{ENV} cost=50", f"{ENV} prize=1.5", "-k", "slip=0", "--same-output"
    text = compare(*arguments, status=1)[0]
    assert "steps 50x faster (50 to 50), but its output differs." in text
    assert "reward is 1.0 in A and 1.5 in B" in text


def test_envs_whose_spaces_do_not_match_are_only_timed(compare):
    text = compare("CartPole-v1", "Acrobot-v1", "--same-output", status=2)[0]
    assert (
        "Acrobot-v1 steps" in text and "observations do not match: 4 numbers in A, and 6 numbers in B" in text
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((f"{ENV} fails_at=3", ENV), f"A ({ENV} fails_at=3): KeyError"),
        ((ENV, "Cartpole-v1"), "B (Cartpole-v1): no env is called"),
        ((ENV, "train.py --steps 5"), "for scripts, add --scripts"),
        (("--scripts", "a.py", "b.py"), "a.py: expected"),
    ],
)
def test_a_failure_names_its_argument(compare, arguments, message):
    errors = compare(*arguments, status=2)[1]
    assert message in errors and errors.count("A (") + errors.count("B (") <= 1


def test_scripts_run_in_copies_of_the_folder(compare, tmp_path):
    script = """
import os, sys, helper
assert not os.path.exists("out.txt")
open("out.txt", "w").close()
print("SPS:", helper.RATE * int(sys.argv[1]) * int(os.environ.get("FACTOR", 1)))
"""
    write(tmp_path, {"train.py": script, "helper.py": "RATE = 100"})
    arguments = "--scripts", "--higher", "SPS", "--budget", "10", "--threshold", "50%", "--json"
    report = json.loads(compare(*arguments, "train.py 4", "FACTOR=3 python train.py 8")[0])
    (printed,) = (case for case in report["cases"] if case["name"].endswith("SPS"))
    assert (printed["base"], printed["ratio"], printed["verdict"]) == (400, pytest.approx(6), "faster")
    assert sorted(os.listdir(tmp_path)) == ["helper.py", "train.py"]
    assert "B (train.py x): it exited" in compare("--scripts", "train.py 4", "train.py x", status=2)[1]


@pytest.mark.parametrize(
    ("text", "counts"),
    [("1,64,4096", [1, 64, 4096]), ("4,096", [4096]), ("16,256", [16, 256]), ("8 1k", [8, 1000])],
)
def test_counts_as_people_type_them(text, counts):
    assert options.counts(text) == counts
