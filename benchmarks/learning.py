"""Whether PPO, with its defaults, still learns as soon. Each pair trains from a new seed."""

from collections.abc import Callable
from typing import Any

from rlperf.tracking import Benchmark

GOALS = {"CartPole-v1": 400, "Pendulum-v1": -300}  # for the mean return of as many episodes as there are envs
NUM_ENVS = 16
STEP_LIMIT = 500_000  # several times what a run needs, so that one which gives up is not the quicker one


class Ppo(Benchmark):
    """Training PPO until it reaches a set return."""

    version = "1"
    work_unit = "run"
    grid = {"env": list(GOALS), "device": ["cpu"], "form": ["fused"]}
    params, param_names = list(grid.values()), list(grid)  # for `track_steps`
    threshold = precision = 0.2  # seeds differ from each other by about this much
    budget = 3
    headline = {}
    compared_output = (
        None  # any change of rounding changes a whole run, so `track_steps` judges it over seeds
    )

    def trainer(self, env: str, form: str) -> Callable[[], int]:
        """A function that trains from the start, and returns its steps."""
        kernels, monitor = self.require("rlperf.kernels"), self.require("rlperf.monitor:VectorTrainMonitor")
        seed = self.seed

        def train() -> int:
            records: list[dict[str, Any]] = []
            envs = monitor(kernels.make_vec(env, NUM_ENVS, form=form), [records.append], every=NUM_ENVS)
            ppo = kernels.PPO(envs, seed=seed, form=form)
            while ppo.steps < STEP_LIMIT and not any(
                one.get("return", -1e9) >= GOALS[env] for one in records
            ):
                records.clear()
                ppo.iterate()
            return min(ppo.steps, STEP_LIMIT)

        return train

    def workload(self, env: str, device: str, form: str) -> Any:
        self.train = self.trainer(env, form)
        return self.call(self.train)

    def track_steps(self, *_: Any) -> int:
        """The env steps until PPO reaches a set return."""
        return self.train()

    vars(track_steps).update(unit="steps", gives_up_at=STEP_LIMIT, headline={})
