"""Recording and comparing outputs in this process."""

from types import SimpleNamespace
from unittest import mock

from rlperf.measuring import outputs
from rlperf.outputs import comparing, sources, stretches
from rlperf.outputs.plans import Plan
from rlperf.outputs.verdicts import Recording
from rlperf.timing.env_workloads import stepping


def record(works, plan):
    """Each work is a workload and a call, of which one is None."""
    recorders = [sources.recorder(SimpleNamespace(masks=True), *work, plan) for work in works]
    players = [
        SimpleNamespace(start=lambda rows, *_, own=own: lambda: own.advance(rows)) for own in recorders
    ]
    return [
        Recording.of(*both)
        for both in zip(stretches.play(players, plan), (own.close() for own in recorders), strict=True)
    ]


def compare(old, new, workload=stepping, rows=1024):
    """`old` and `new` make an env for `workload`; or, if that is None, they are the calls."""

    def apart(makers, _, plan):
        return record([(workload(make()), None) if workload else (None, make) for make in makers], plan)

    def verdict(_, paths, unit, left_out):
        return comparing.verdict(*paths, unit, sorted(left_out))

    case = SimpleNamespace(may_have_output=True, is_env_step=True)
    with mock.patch.multiple(outputs, record_apart=apart, _verdict=verdict, SHORT=Plan(0, 0, -1)):
        return outputs.compare(old, new, case, Plan(0, 0, -1, stops=[rows]))
