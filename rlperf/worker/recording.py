"""Recording the output of the case that is open."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import case
from .machine import move_to_core


def _policy(name: str, folder: str) -> Any:
    """From where the user typed it, and with nothing written there. The side's own modules come first."""
    from ..targets.policies import load_policy

    home, sys.dont_write_bytecode = os.getcwd(), True
    os.chdir(folder)
    try:
        return load_policy(name, prefer_installed=True)
    finally:
        os.chdir(home)


def start_recording(*settings: Any) -> None:
    from ..outputs.plans import Plan
    from ..outputs.sources import recorder

    plan, own, workload = Plan(*settings), case.state.case, case.state.workload

    def call_as_asv_does() -> Any:
        own.redo_setup()
        return own.func(*case.arguments_of(own))

    call = call_as_asv_does if type(own).__name__ == "TimeBenchmark" else getattr(workload, "fn", None)
    policy = plan.policy and _policy(*plan.policy)
    case.state.recorder = recorder(getattr(own.func, "__self__", None), workload, call, plan, policy)


def record_stretch(rows: int, core: int, collects: bool) -> Any:
    move_to_core(core)
    return case.state.recorder.advance(rows, collects)._replace(has_reached_all=not case.state.watch.left)


def end_recording() -> Any:
    recorder, case.state.recorder = case.state.recorder, None
    return recorder.close() | {"reached": case.state.watch.stop()}


def reset_env(times: int) -> None:
    import gc

    from ..targets.adapters import adapt

    adapter = adapt(case.state.workload.env)
    for _ in range(times):
        adapter.reset()
    gc.collect()


def start_episodes(seed: int, policy: list[str] | None, has_masks: bool, *more: Any) -> list[str]:
    """Of an env that `rlperf compare` names. Returns the names of an observation's entries."""
    from ..outputs.transitions import Episodes
    from ..targets.naming import closing

    benchmark = case.state.case.func.__self__
    env, autoreset = benchmark.compared.for_episodes()
    masks, act = has_masks and benchmark.masks, policy and _policy(*policy)
    case.state.recorder = Episodes(benchmark.enter(closing(env)), seed, act or None, masks, autoreset, *more)
    return case.state.recorder.names


def play_episodes(*limits: Any) -> bool:
    return case.state.recorder.play(*limits)


def save_episodes(path: str) -> None:
    case.state.recorder.save(path)
