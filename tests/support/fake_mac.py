"""Imitations of a Mac. A folder with a `sitecustomize.py` brings one to every Python process of a command."""

import subprocess

from tests.support.repos import write

# The calls of macOS that rlperf makes. Variables say what they report.
SYSTEM = r"""
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
extern "C" {
uint32_t notify_register_check(const char* name, int* token) {
  *token = 7;
  return strcmp(name, "com.apple.system.thermalpressurelevel") || !getenv("THERMAL");
}
uint32_t notify_get_state(int token, uint64_t* state) { return *state = atoi(getenv("THERMAL")), token != 7; }
uint32_t notify_cancel(int) { return 0; }
int pthread_set_qos_class_self_np(unsigned kind, int priority) {
  return printf("class %#x, priority %d\n", kind, priority) < 0;
}
int proc_pid_rusage(int, int flavour, uint64_t* usage) {
  for (int field = 0; field < (flavour == 4 ? 37 : 12); ++field) usage[field] = 1000 + field;
  return 0;
}
}
"""

# MLX then takes the GPU's code paths, and says that it does, while its operations run on the CPU.
GPU = """
import importlib.machinery

def patch(mx):
    chosen = [mx.gpu]
    mx.set_default_device(mx.cpu)
    mx.disable_compile()
    mx.is_available = lambda device: True
    mx.set_default_device = lambda device: chosen.append(device)
    mx.default_device = lambda: mx.Device(chosen[-1])
    stream = mx.stream
    mx.stream = lambda device: stream(mx.cpu)

def exec_module(loader, module, original=importlib.machinery.ExtensionFileLoader.exec_module):
    original(loader, module)
    if module.__name__ == "mlx.core":
        patch(module)

importlib.machinery.ExtensionFileLoader.exec_module = exec_module
"""

# A hosted Mac's sleeps can end this late.
LATE_TIMERS = """
import time
time.sleep = lambda seconds, sleep=time.sleep: sleep(seconds and seconds + 0.15)
"""


def customised(folder, code):
    """The variables under which Python runs `code` as it starts."""
    write(folder, {"customised/sitecustomize.py": code})
    return {"PYTHONPATH": str(folder / "customised")}


def system_library(folder):
    """The variables under which a process has the calls of `SYSTEM`."""
    command = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", folder / "system.so"]
    subprocess.run(command, input=SYSTEM, text=True, check=True)
    return {"LD_PRELOAD": str(folder / "system.so")}
