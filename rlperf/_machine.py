"""What this computer is, from its hardware alone. Needs only the standard library."""

import contextlib
import ctypes
import functools
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil


@dataclass(frozen=True)
class Hardware:
    system: str
    arch: str
    cpu: str
    cores: int
    memory_gb: int
    virtual: bool
    gpu_cores: int | None = None

    @property
    def name(self) -> str:
        """The same for every computer of this build, whatever its host name."""
        chip = re.sub(r"\((r|tm|virtual)\)|\b(cpu|processor|\d+-core)\b|@.*", " ", self.cpu.lower())
        parts = [self.system.split()[0], chip, f"{self.cores}c"]
        parts += [f"{self.gpu_cores}g"] if self.gpu_cores else []
        parts += [f"{self.memory_gb}gb", "vm" if self.virtual else ""]
        return "-".join(re.findall(r"[a-z0-9]+", " ".join(parts).lower()))


def command_output(*command: str) -> str:
    """What a system command prints; empty if it is missing or fails."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()


def _sysctl(name: str) -> str:
    return command_output("/usr/sbin/sysctl", "-n", name)


def _memory_gb() -> int:
    # Rounded, since the figure moves a little with each kernel update.
    return round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30)


def _cpuinfo() -> dict[str, str]:
    fields: dict[str, str] = {}
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            key, _, value = line.partition(":")
            fields.setdefault(key.strip(), value.strip())
    return fields


def _mac() -> Hardware:
    cpu = _sysctl("machdep.cpu.brand_string") or platform.machine()
    virtual = _sysctl("kern.hv_vmm_present") == "1" or "virtual" in cpu.lower()
    gpu = re.search(r'"gpu-core-count" = (\d+)', command_output("/usr/sbin/ioreg", "-rc", "AGXAccelerator"))
    # A Python built for an older macOS can be told 16 on macOS 26; sw_vers is not.
    version = command_output("/usr/bin/sw_vers", "-productVersion") or platform.mac_ver()[0]
    system = f"macOS {version.split('.')[0]}"
    cores = os.cpu_count() or 1
    gpu_cores = int(gpu[1]) if gpu else None
    return Hardware(system, platform.machine(), cpu, cores, _memory_gb(), virtual, gpu_cores)


def _linux() -> Hardware:
    info = _cpuinfo()
    cpu = info.get("model name") or f"{platform.machine()} {info.get('CPU part', '')}".strip()
    if "cpu family" in info and not re.search(r"\d", cpu):
        # Hypervisors hide the model number; without it, generations would share a series.
        cpu += f" f{info['cpu family']}m{info.get('model', '')}"
    virtual = "hypervisor" in info.get("flags", "").split()
    return Hardware(platform.system(), platform.machine(), cpu, os.cpu_count() or 1, _memory_gb(), virtual)


@functools.cache
def hardware() -> Hardware:
    return _mac() if sys.platform == "darwin" else _linux()


def system_version() -> str:
    """The operating system's name and full version."""
    mac = command_output("/usr/bin/sw_vers", "-productVersion")
    return f"macOS {mac}" if mac else f"{platform.system()} {platform.release().partition('-')[0]}"


def instruction_sets() -> str:
    """The CPU's features where the system lists them; on a Mac the chip's name settles them."""
    info = _cpuinfo()
    return info.get("flags") or info.get("Features", "")


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_of(process: "psutil.Process") -> int:
    """Its resident bytes; or on a Mac its footprint, which also counts GPU and compressed memory."""
    usage = (ctypes.c_uint64 * 12)()  # rusage_info_v0, whose ri_phys_footprint is the tenth
    if sys.platform == "darwin" and not ctypes.CDLL(None).proc_pid_rusage(process.pid, 0, usage):
        return int(usage[9])
    return process.memory_info().rss


def peak_memory(pid: int) -> int:
    """The most that `memory_of` has been. Raises OSError if the process is gone."""
    if sys.platform == "darwin":
        usage = (ctypes.c_uint64 * 37)()  # rusage_info_v4, whose ri_lifetime_max_phys_footprint is the 31st
        return 0 if ctypes.CDLL(None).proc_pid_rusage(pid, 4, usage) else int(usage[30])
    found = re.search(rb"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes())
    return 1024 * int(found[1]) if found else 0


def memory_with_children(pid: int) -> int | None:
    """None if the machine has almost none left, so that a leak is stopped in time."""
    import psutil

    total, machine = 0, psutil.virtual_memory()
    with contextlib.suppress(psutil.Error):
        for process in (own := psutil.Process(pid)), *own.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                total += memory_of(process)
    return total if machine.available > machine.total / 20 else None


def compiler() -> tuple[list[str], str] | None:
    """The C++ compiler's command and its version text. `CXX` overrides the search."""
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["g++"], ["c++"], ["clang++"]]:
        path = shutil.which(command[0])
        # A Mac without the developer tools has a g++ that only fails.
        if path and (version := _version_text(path, *command[1:])):
            return [path, *command[1:]], version
    return None


@functools.cache
def _version_text(*command: str) -> str:
    return command_output(*command, "--version")
