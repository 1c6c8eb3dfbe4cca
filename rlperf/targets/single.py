"""Adapters for envs that play one episode at a time.

`reset` and `step` are the env's own work, and go on the clock. `read_reset`, `read_step` and `draw` are
rlperf's, and stay off it.
"""

import functools
from typing import Any

from gymnasium import spaces

from . import masks, results
from .actions import RandomActions
from .kinds import kind_of
from .naming import TargetError


class Adapter:
    """A Gymnasium env, and what the other kinds share with it."""

    def __init__(self, env: Any, seed: int | None, use_masks: bool) -> None:
        self.env, self.seed, self.use_masks = env, seed, use_masks
        self.kind = kind_of(env)
        self.obs: Any = None
        self.info: Any = None
        self.mask_source: str | None = None  # also where masks are not used
        self.flag_per_agent = False
        self.convert: Any = None  # for an env that takes only its own kind of array
        self.mask_method = self._find_mask_method()
        if self.mask_method:
            self.mask_source = f"{masks.METHOD}()"

    @property
    def meaning(self) -> str:
        """What one step is."""
        return "one move of all the agents" if self.flag_per_agent else "one call of step"

    @property
    def step(self) -> Any:
        return self.env.step

    def reset(self, **options: Any) -> Any:
        return self.env.reset(**options)

    def seeded_reset(self) -> Any:
        """The function that does the first reset."""
        results.check_reset_takes_seed(self.env)
        return functools.partial(self.reset, seed=self.seed)

    def read_reset(self, result: Any) -> None:
        self.see(*results.reset_values(result))

    def read_step(self, result: Any) -> Any:
        """Whether the episode is over."""
        obs, _, terminated, truncated, info = results.step_values(result)
        self.see(obs, info)
        self.flag_per_agent |= results.has_flag_per_agent(terminated) or results.has_flag_per_agent(truncated)
        return results.episode_over(terminated, truncated)

    def outcome(self, result: Any) -> tuple[Any, ...]:
        """The observation, the reward and the two flags of the step that has just been taken."""
        return tuple(result[:4])

    def see(self, obs: Any, info: Any) -> None:
        self.obs, self.info = obs, info
        self._mask, source = masks.find_mask(obs, info)
        self.mask_source = self.mask_source or source

    @functools.cached_property
    def actions(self) -> RandomActions:
        if not hasattr(self.env, "action_space"):
            raise TargetError("the env has no action_space to draw from; give it one, or pass a policy")
        return RandomActions(lambda: self.env.action_space, self.seed)

    @property
    def space_varies(self) -> bool:
        return self.actions.changing or self.actions.custom

    def draw(self) -> Any:
        self.actions.notice_change(in_place=type(self.actions.space) is spaces.Discrete)
        return self.actions.draw(self._current_mask())

    def _find_mask_method(self) -> Any:
        return masks.mask_method(self.env)

    def _current_mask(self) -> Any:
        if not self.use_masks:
            return None
        return self.mask_method() if self.mask_method else self._mask


class _MultiAgent(Adapter):
    space_varies = True

    @functools.cached_property
    def _by_agent(self) -> dict[Any, RandomActions]:
        return {}

    def _draw_for(self, agent: Any, obs: Any, info: Any) -> Any:
        if agent not in self._by_agent:
            seed = None if self.seed is None else self.seed + len(self._by_agent)
            self._by_agent[agent] = RandomActions(lambda: self.env.action_space(agent), seed)
        actions, (mask, source) = self._by_agent[agent], masks.find_mask(obs, info)
        self.mask_source = self.mask_source or source
        actions.notice_change(in_place=type(actions.space) is spaces.Discrete)
        return actions.draw(mask if self.use_masks else None)

    def _find_mask_method(self) -> None:
        return None


class Parallel(_MultiAgent):
    meaning = "one move of all the live agents"

    def read_step(self, result: Any) -> bool:
        return super().read_step(result) or not self.env.agents

    def draw(self) -> Any:
        return {a: self._draw_for(a, self.obs.get(a), self.info.get(a)) for a in self.env.agents}


class TurnBased(_MultiAgent):
    """PettingZoo's AEC form. Its envs build the observation in `last`, so that is part of a step."""

    meaning = "one agent's move, with the next one's observation"

    def step(self, action: Any) -> Any:
        self.env.step(action)
        return self._next_turn()

    def reset(self, **options: Any) -> Any:
        self.env.reset(**options)
        return self._next_turn()

    def _next_turn(self) -> Any:
        self._turns: list[Any] = []
        while self.env.agents:
            obs, _, terminated, truncated, info = turn = self.env.last()
            self._turns.append(turn)
            if not (terminated or truncated):
                return obs, info
            self.env.step(None)  # takes a finished agent away; it is no move
        return None, None

    def read_step(self, result: Any) -> bool:
        self.see(*result)
        return not self.env.agents

    def outcome(self, result: Any) -> tuple[Any, ...]:
        """Each part has an entry for every agent that has finished, and one for the next to move."""
        return tuple([turn[part] for turn in self._turns] for part in range(4))

    def draw(self) -> Any:
        return self._draw_for(self.env.agent_selection, self.obs, self.info)
