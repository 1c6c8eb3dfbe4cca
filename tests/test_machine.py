import platform
import socket

import pytest

from rlperf import _machine


def test_the_host_name_plays_no_part(monkeypatch):
    names = []
    for host in "first-host", "second-host":
        monkeypatch.setattr(socket, "gethostname", lambda host=host: host)
        monkeypatch.setattr(platform, "node", lambda host=host: host)
        names.append(_machine.hardware.__wrapped__().name)
    assert names[0] == names[1]


@pytest.mark.parametrize(
    ("answers", "name"),
    [
        (
            {"machdep.cpu.brand_string": "Apple M3 Max", "AGXAccelerator": '"gpu-core-count" = 40'},
            "m3-max-8c-40g-16gb",
        ),
        ({"machdep.cpu.brand_string": "Apple M1 (Virtual)", "kern.hv_vmm_present": "1"}, "m1-8c-16gb-vm"),
    ],
)
def test_names_of_macs(monkeypatch, answers, name):
    monkeypatch.setattr(_machine, "command_output", lambda *command: answers.get(command[-1], ""))
    monkeypatch.setattr(_machine, "_memory_gb", lambda: 16)
    monkeypatch.setattr(_machine.os, "cpu_count", lambda: 8)
    monkeypatch.setattr(platform, "mac_ver", lambda: ("16.0",))
    answers["-productVersion"] = "26.1.2"
    assert (_machine._mac().name, _machine._mac().system) == (f"macos-apple-{name}", "macOS 26")
