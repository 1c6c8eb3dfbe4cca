"""The machine's heat and power source, which change its speed. Needs only the standard library."""

import contextlib
import ctypes
import functools
import os
import re
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rlperf._machine import command_output

THERMAL_STATES = ("nominal", "moderate", "heavy", "trapping", "sleeping")  # macOS's levels, in its order
_THERMAL_NOTIFICATION = b"com.apple.system.thermalpressurelevel"
_POWER_SUPPLIES = Path("/sys/class/power_supply")
_POWER_SECONDS = 10  # for which a reading is kept, since on a Mac each one starts two programs


class Conditions(NamedTuple):
    """A field is None where the system does not report it."""

    thermal: str | None = None
    power: str | None = None  # "mains" or "battery"
    low_power: bool | None = None  # True in macOS's Low Power Mode

    @property
    def is_hot(self) -> bool:
        return self.thermal not in (None, "nominal")

    @property
    def is_throttled(self) -> bool:
        return self.is_hot or bool(self.low_power)

    @property
    def drawbacks(self) -> str:
        """What may have slowed the machine, in words that follow "the machine was". It may be empty."""
        found = {
            f"throttled by heat ({self.thermal} thermal pressure)": self.is_hot,
            "in Low Power Mode": self.low_power,
            "on battery": self.power == "battery",
        }
        return " and ".join(text for text, applies in found.items() if applies)


def worst(readings: Iterable[Conditions]) -> Conditions:
    thermals, powers, low_powers = zip(Conditions(), *readings, strict=True)
    return Conditions(
        max(thermals, key=(None, *THERMAL_STATES).index),
        max(powers, key=(None, "mains", "battery").index),
        any(low_powers) or None,
    )


def _mac_thermal_state() -> str | None:
    system, token, state = ctypes.CDLL(None), ctypes.c_int(), ctypes.c_uint64()
    if system.notify_register_check(_THERMAL_NOTIFICATION, ctypes.byref(token)):
        return None
    has_failed = system.notify_get_state(token, ctypes.byref(state))
    system.notify_cancel(token)
    return None if has_failed else THERMAL_STATES[min(state.value, len(THERMAL_STATES) - 1)]


def _mac_power() -> Conditions:
    source = re.search(r"drawing from '(\w+) Power'", command_output("/usr/bin/pmset", "-g", "batt"))
    is_saving = re.search(r"^\s*(low)?powermode\s+1\b", command_output("/usr/bin/pmset", "-g"), re.MULTILINE)
    power = ("mains" if source[1] == "AC" else "battery") if source else None
    return Conditions(power=power, low_power=True if is_saving else None)


def _linux_power() -> Conditions:
    for path in _POWER_SUPPLIES.glob("*/uevent"):
        with contextlib.suppress(OSError):
            lines = path.read_bytes().splitlines()
            # A mouse's battery has the scope "Device".
            if b"POWER_SUPPLY_STATUS=Discharging" in lines and b"POWER_SUPPLY_SCOPE=Device" not in lines:
                return Conditions(power="battery")
    return Conditions(power="mains")


@functools.lru_cache(maxsize=1)
def _power(period: float) -> Conditions:
    """`period` only tells the cache when to read again."""
    return _mac_power() if sys.platform == "darwin" else _linux_power()


def current() -> Conditions:
    if os.environ.get("RLPERF_CONDITIONS") == "ignore":
        return Conditions()
    thermal = _mac_thermal_state() if sys.platform == "darwin" else None
    return _power(time.monotonic() // _POWER_SECONDS)._replace(thermal=thermal)
