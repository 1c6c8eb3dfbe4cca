"""Records pairs turn by turn, quiet and beside a busy process, for `python -m tools.calibrate.ablate`."""

import argparse
import json
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rlperf.paired import turns
from rlperf.paired.cases import Case
from rlperf.paired.runner import CaseState, Runner, Turn, close, visit
from tools.calibrate.project import REAL_CASES, Repository, machine, planted_cases

_KINDS = ("work", "copy", "reset")
_ROUNDS_IN_A_ROW = 30  # in one state of the machine


class RecordingRunner(Runner):
    """It keeps each turn's seconds, units and episodes, and the time for which it waited for a core."""

    def finish_set_up(self) -> None:
        super().finish_set_up()
        self.turns: list[list[float]] = []

    def _waited(self) -> float:
        path = Path(f"/proc/{self.process.pid}/schedstat")  # only Linux has it
        return int(path.read_text().split()[1]) / 1e9 if path.exists() else 0

    def run(self, sizes: Sequence[int], with_reference: bool = False) -> Turn:
        before = self._waited()
        turn = super().run(sizes, with_reference)
        self.turns.append([*turn.batch[:3], self._waited() - before])
        return turn


def _pair(runners: list[RecordingRunner], case: Case, state: CaseState) -> dict[str, object]:
    def forget_warm_up() -> None:
        for runner in runners:
            runner.turns.clear()

    def measure() -> list[float]:
        return [
            sample.value
            for sample in turns.Turns(runners, state).take(turns.SHORT_TURNS, on_warm=forget_warm_up)
        ]

    values = visit(random.sample(runners, 2), case, state, measure)
    return {"case": case.name, "values": values, "turns": [runner.turns for runner in runners]}


def record(path: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, path.open("w") as output:
        repo = Repository(Path(scratch))
        slower = repo.commit(**dict.fromkeys(_KINDS, 10))
        with repo.built([*REAL_CASES, *planted_cases(*_KINDS)], repo.first, slower) as (sides, cases):
            states = {case: CaseState() for case in cases}
            runners = [RecordingRunner(side) for side in sides]
            for number in range(2 * rounds):
                busy = number // _ROUNDS_IN_A_ROW % 2
                with machine(busy):
                    for case in random.sample(list(states), len(states)):
                        print(
                            json.dumps(_pair(runners, case, states[case]) | {"busy": bool(busy)}), file=output
                        )
                    close(runners)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.calibrate.record", description=__doc__)
    parser.add_argument("file", type=Path, help="where the pairs go, as JSON lines")
    parser.add_argument(
        "--rounds", type=int, default=60, help="pairs of each case in each state (default: 60)"
    )
    args = parser.parse_args()
    record(args.file.resolve(), args.rounds)
