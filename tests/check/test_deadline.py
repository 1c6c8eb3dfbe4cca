"""The deadline and Ctrl-C end a command with their own messages, whatever they interrupt."""

import subprocess
import sys
import time

import pytest

from rlperf import cli
from rlperf.check.deadline import DeadlinePassed, ending_after
from tests.support.sides import check, sides


class Hangs:
    def __set_name__(self, owner, name):
        time.sleep(600)


def wrapped(interrupt):
    """As a compiled module reports an interrupt during its import."""

    def fail(*_):
        raise ImportError("initialization failed") from interrupt

    return fail


def test_a_deadline_that_passes_while_a_class_is_made_is_named():
    with pytest.raises(ValueError, match="--deadline passed"), ending_after(0.2):
        type("Imported", (), {"field": Hangs()})


@pytest.mark.parametrize(
    ("step", "warning"),
    [
        ("scheduler.run", "the deadline passed; raise"),
        ("largest_changes", "the deadline passed before every"),
    ],
)
def test_a_wrapped_deadline_still_gives_a_report(tmp_path, monkeypatch, step, warning):
    suite = """
import os
def track_it():
    return 1 + (os.environ["SIDE"] == "head")
"""
    monkeypatch.setattr(f"rlperf.check.checking.{step}", wrapped(DeadlinePassed()))
    report, rows = check(sides(tmp_path, suite), "", profile=True)
    assert [text[: len(warning)] for text in report.warnings] == [warning]
    assert rows["b.track_it"].verdict == ("inconclusive" if step == "scheduler.run" else "slower")


def test_a_wrapped_ctrl_c_is_called_an_interruption(monkeypatch, capsys):
    monkeypatch.setattr(cli.doctor, "run", wrapped(KeyboardInterrupt()))
    monkeypatch.setattr(cli, "interrupt_on_termination", lambda: None)
    assert cli.main(["doctor"]) == 2
    assert capsys.readouterr().err == "rlperf: interrupted\n"


@pytest.mark.parametrize(
    ("name", "message"), [("SIGTERM", "KeyboardInterrupt"), ("SIGALRM", "--deadline passed")]
)
def test_an_interrupt_during_a_finalizer_is_not_lost(name, message):
    program = f"""
import signal, time
from rlperf._processes import interrupt_on_termination
from rlperf.check.deadline import ending_after
class Finalized:
    def __del__(self):
        signal.raise_signal(signal.{name})
interrupt_on_termination()
with ending_after(600):
    Finalized()
    time.sleep(20)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode and message in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_other_errors_stay_as_they_are(error):
    with pytest.raises(error), ending_after(600):
        raise error
