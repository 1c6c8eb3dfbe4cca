"""`rlperf doctor --calibrate`. Its measured ratios are not judged here, since they are real timings."""

import json
import subprocess

import pytest

from rlperf import cli
from rlperf._conditions import Conditions
from rlperf.scripts import confinement
from rlperf.survey.calibration import confined, kernels, measuring, report, suite
from rlperf.survey.calibration.measuring import Calibration, KernelResult, PairedResult
from tests.support import fake_mac


@pytest.mark.parametrize("name", kernels.names("cpu"))
def test_each_comparison_passes_and_notices_a_wrong_kernel(name, monkeypatch, uncompiled):
    assert kernels.agrees("cpu", name)
    bind = kernels.steppers.host.bind

    def wrongly_bound(kernel, fixed, *more):
        launch = bind(kernel, fixed, *more)

        def wrong(*arguments):
            results = launch(*arguments)
            for key in {"rewards", "weights"} & set(kernel.outputs) & set(fixed):
                fixed[key] += 0.01
            return [result + 1 for result in results]

        return wrong

    monkeypatch.setattr("rlperf.kernels.fused.host.bind", wrongly_bound)
    monkeypatch.setattr("rlperf.kernels.advantages._on_host", None)
    assert not kernels.agrees("cpu", name)


@pytest.mark.parametrize(
    ("side", "change", "calls"), [("head", "planted", 44), ("base", "planted", 40), ("head", "none", 40)]
)
def test_the_planted_change_is_a_tenth_more_work(side, change, calls, monkeypatch):
    monkeypatch.setenv("RLPERF_CALIBRATION_SIDE", side)
    done = []
    suite.Product().planted(lambda: done.append(1), change).run(40)
    assert len(done) == calls


def test_the_threshold_is_the_largest_error_that_an_interval_allows():
    def paired(device, truth, ratio, *interval):
        return PairedResult(device, "work", truth, 60, None, ratio, interval, 0.02)

    rows = [paired("cpu", 1, 1.002, 0.995, 1.009), paired("cpu", 1.1, 1.09, 1.085, 1.095)]
    rows += [paired("gpu", 1, 1, 0.999, 1.001), paired("gpu", 1.1, 1.0, 0.999, 1.001)]  # it missed the change
    found = Calibration(["cpu", "gpu"], [KernelResult("gpu", "GAE", None)], rows, Conditions(), None)
    assert (found.threshold("cpu"), found.threshold("gpu")) == (0.02, 0.11)
    text = report.markdown([], found)
    assert "error was 0.9%, which supports a threshold of 2%.\n" in text and "`--threshold 11%`" in text


def test_the_command_in_any_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(measuring, "MAX_PAIRS", 5)
    assert cli.main(["doctor", "--calibrate", "--duration", "0.05", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["calibration"]
    assert found["devices"]["cpu"]["threshold"] >= found["devices"]["cpu"]["error"] > 0
    assert [(one["true_ratio"], one["pairs"]) for one in found["paired"][:4]] == [(1, 5), (1.1, 5)] * 2
    assert found["confinement"] is None
    assert len(found["kernels"]) >= 8 and not list(tmp_path.iterdir())


def test_a_confinement_that_does_not_hold_is_found(monkeypatch):
    monkeypatch.setattr(
        confinement, "start", lambda command, *_, **options: subprocess.Popen(command, **options)
    )
    assert "could write outside" in confined.problem()
    assert Calibration([], [], [], Conditions(), confined.problem()).has_failed


def test_what_was_not_measured_gets_no_threshold_and_exits_2(tmp_path, monkeypatch, capsys):
    crash = "import os, numpy; numpy.allclose = lambda *_, **__: os.abort()"
    monkeypatch.setenv("PYTHONPATH", fake_mac.customised(tmp_path, crash)["PYTHONPATH"])
    monkeypatch.setattr(measuring, "SECONDS", 0)
    assert cli.main(["doctor", "--calibrate", "--duration", "0.05"]) == 2
    text = capsys.readouterr().out
    assert "cpu, GAE: the process died" in text and "5 of 8 fused kernels agree" in text
    assert "The error is not known" in text and "supports a threshold" not in text
