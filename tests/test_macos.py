"""What Linux can show of macOS: its calls, its paths and its timers."""

import json
import os
import subprocess
import sys
import tempfile
import time

import pytest

from rlperf import _conditions
from rlperf._scratch import scratch_folder
from rlperf.kernels.fused.kernel import source
from rlperf.measuring import background
from rlperf.measuring.runners import opened_apart
from rlperf.measuring.suites import discover
from rlperf.survey import doctor
from tests.support import fake_mac
from tests.support.repos import ROOT, write
from tests.support.sides import TODAYS, sides

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a Mac runs the real thing")


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    return fake_mac.system_library(tmp_path_factory.mktemp("system"))


def output(program, *arguments, python=sys.executable, **variables):
    command = [python, "-c", program, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


HEADERS = """
#include <libkern/OSThermalNotification.h>
#include <libproc.h>
#include <pthread/qos.h>
#include <stddef.h>
_Static_assert(sizeof(struct rusage_info_v0) == 12 * 8 && sizeof(struct rusage_info_v4) == 37 * 8, "");
_Static_assert(offsetof(struct rusage_info_v0, ri_phys_footprint) == 9 * 8, "");
_Static_assert(offsetof(struct rusage_info_v4, ri_lifetime_max_phys_footprint) == 30 * 8, "");
_Static_assert(RUSAGE_INFO_V4 == 4 && QOS_CLASS_USER_INITIATED == 0x19, "");
"""


def test_the_numbers_that_ctypes_uses_are_those_of_apples_headers(tmp_path):
    def compiles(text):
        (tmp_path / "check.c").write_text(text)
        command = [sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-macos", "-c", "check.c"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0

    states = "".join(
        f'_Static_assert(kOSThermalPressureLevel{name.title()} == {number}, "");'
        for number, name in enumerate(_conditions.THERMAL_STATES)
    )
    assert compiles(HEADERS + states) and not compiles(HEADERS.replace("== 9 * 8", "== 8 * 8"))


def test_memory_is_the_footprint(system, tmp_path):
    program = """
import psutil, sys, rlperf
measure, sys.platform = rlperf.measure_memory, "darwin"
print(measure(list).process)
"""
    assert output(program, **system) == "1009"
    program = "import ctypes, sys; sys.platform = 'darwin'; exec(open(sys.argv[1]).read())"
    script = {"RLPERF_SIDE_SCRIPT": f"{tmp_path / 'report'}\n"}
    output(program, ROOT / "rlperf/worker/script.py", **system, **script)
    assert "'peak_memory': 1030," in (tmp_path / "report").read_text()


def test_a_side_asks_for_performance_cores(system, tmp_path):
    program = "import runpy, sys; sys.platform = sys.argv[2]; runpy.run_path(sys.argv[1])"
    variables = system | {"RLPERF_SIDE_LOG": str(tmp_path / "log")}
    said = [
        output(program, ROOT / "rlperf/worker/startup.py", name, **variables) for name in ("darwin", "linux")
    ]
    assert said == ["class 0x19, priority 0", ""]


def test_the_thermal_state_is_read(system):
    program = """
import os, sys
from rlperf import _conditions
sys.platform = "darwin"
print(_conditions.current().thermal)
for os.environ["THERMAL"] in "029":
    print(_conditions.current().thermal, _conditions.current().is_throttled)
"""
    read, ignored = (output(program, **system, RLPERF_CONDITIONS=how).split("\n") for how in ("", "ignore"))
    assert read == ["None", "nominal False", "heavy True", "sleeping True"]
    assert ignored == ["None", *["None False"] * 3]


@pytest.mark.parametrize(
    ("battery", "settings", "warnings"),
    [
        ("Now drawing from 'AC Power'", " powermode 2\n lowpowermode 0", []),
        (
            "Now drawing from 'Battery Power'",
            "In use:\n lowpowermode    1\n",
            ["on battery", "Low Power Mode is on"],
        ),
        ("Now drawing from 'UPS Power'", " powermode  1", ["on battery", "Low Power Mode is on"]),
    ],
)
def test_doctor_on_a_hot_mac(monkeypatch, battery, settings, warnings):
    monkeypatch.setattr(
        _conditions, "command_output", lambda *command: {"batt": battery, "-g": settings}[command[-1]]
    )
    monkeypatch.setattr(_conditions, "current", lambda: _conditions._mac_power()._replace(thermal="heavy"))
    found = [finding.found for finding in doctor._power_and_heat() if finding.fix]
    assert found == [*warnings, "the thermal pressure is heavy"]


def test_only_the_machines_own_battery_counts_on_linux(tmp_path, monkeypatch):
    monkeypatch.setattr(_conditions, "_POWER_SUPPLIES", tmp_path)
    write(tmp_path, {"mouse/uevent": "POWER_SUPPLY_SCOPE=Device\nPOWER_SUPPLY_STATUS=Discharging\n"})
    assert _conditions._linux_power().power == "mains"
    write(tmp_path, {"BAT0/uevent": "POWER_SUPPLY_STATUS=Discharging\n"})
    assert _conditions._linux_power().power == "battery"


SYSCTL = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
enum { QOS_CLASS_USER_INITIATED };
void pthread_set_qos_class_self_np(int, int) {}
// The answer to each name is in the variable of that name.
int sysctlbyname(const char* name, void* answer, size_t*, void*, size_t) {
  const char* text = getenv(name);
  if (text && atoi(text)) *(int*)answer = atoi(text);
  else if (text) strcpy((char*)answer, text);
  return !text;
}
"""


def test_every_level_but_the_efficiency_cores_is_counted(tmp_path):
    write(tmp_path, {"pthread/qos.h": "", "sys/sysctl.h": SYSCTL})
    main = "int main() { return rl::usable_cores(); }"
    text = "\n".join(["#define __APPLE__", source("common.h"), source("threads.h"), main])
    subprocess.run(
        ["g++", "-I.", "-pthread", "-x", "c++", "-"], input=text, text=True, check=True, cwd=tmp_path
    )

    def cores(*levels):
        answers = {f"hw.perflevel{n}.logicalcpu": str(count) for n, (_, count) in enumerate(levels)}
        answers |= {f"hw.perflevel{n}.name": name for n, (name, _) in enumerate(levels) if name}
        return subprocess.run([tmp_path / "a.out"], env=answers).returncode

    assert cores(("Super", 6), ("Performance", 12)) == 18
    assert cores(("Performance", 8), ("Efficiency", 4)) == cores((None, 8), (None, 4)) == 8
    assert cores() == os.cpu_count()


def test_a_socket_fits_in_a_sides_temp_folder(tmp_path, monkeypatch):
    """multiprocessing puts its sockets there. macOS's own temp folder has 56 characters."""
    (usual := tmp_path / ("T" * 56)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(usual))

    def longest_socket(platform):
        monkeypatch.setattr(sys, "platform", platform)
        with scratch_folder() as scratch:
            return len(f"/private{scratch}/side0123/run01234/pymp-01234567/listener-01234567")

    assert longest_socket("darwin") <= 103 < longest_socket("linux")


HOMEBREW = """
import json, os, sys, sysconfig
real, linked = os.path.dirname(os.__file__), sys.argv[1]
sysconfig.get_path = lambda *_: linked
from rlperf.profiling import stacks
if sys.argv[3] == "fault":
    stacks._STANDARD_LIBRARY = sysconfig.get_path("stdlib")
paths = f"{real}/random.py", f"{linked}/random.py", sys.argv[2]
print(json.dumps(list(map(stacks.is_users, paths))))
"""


def test_homebrews_standard_library_is_not_the_users_code(tmp_path):
    """Homebrew's Python reports it under opt/, which is a link, and loads it from Cellar/."""
    (tmp_path / "opt").symlink_to(os.path.dirname(os.__file__))
    found = [json.loads(output(HOMEBREW, tmp_path / "opt", __file__, how)) for how in ("as it is", "fault")]
    assert found[0] == [False, False, True] != found[1]


THREADS = """
import hashlib, time
from _thread import start_new_thread

def burst():
    hashlib.pbkdf2_hmac("sha1", b"", b"", 100_000)  # tens of milliseconds, without the interpreter's lock

def time_spinning():
    start_new_thread(burst, ())
    time.sleep(0)

def time_quiet():
    pass
"""


@pytest.mark.parametrize(("name", "is_busy"), [("spinning", True), ("quiet", False)])
def test_busy_threads_are_seen_with_late_timers_and_a_slow_ps(tmp_path, monkeypatch, name, is_busy):
    """Threads come to rest during one late sleep, or while `ps` starts; so the probe may follow neither."""
    side = sides(tmp_path, THREADS, fake_mac.customised(tmp_path, fake_mac.LATE_TIMERS)["PYTHONPATH"])[0]
    monkeypatch.setattr(background, "_running_children", lambda _: time.sleep(0.3) or set())
    with opened_apart([side], discover(side, TODAYS).cases[f"b.time_{name}"]) as (runner,):
        assert any(runner.run([1]) and not background._is_idle(runner) for _ in range(3)) == is_busy
