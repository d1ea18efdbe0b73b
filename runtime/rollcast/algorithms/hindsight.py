"""Hindsight experience replay (Andrychowicz et al., 2017): a transition is replayed with a goal that was reached later.

Goals are replaced as a batch is read, so the buffer and its checkpoints hold only what really happened.
"""

import traceback
from collections.abc import Callable
from inspect import getattr_static
from typing import Any

import numpy as np

from rollcast.algorithms.normalizers import clip_rewards
from rollcast.algorithms.replay_buffer import ReplayBuffer, Transitions, powers
from rollcast.envs.closing import close_env
from rollcast.envs.factory import EnvConfig, make_env
from rollcast.envs.masks import layers_of
from rollcast.envs.spaces import Array, Space, Spaces
from rollcast.errors import UnfixableError, is_machine_failure
from rollcast.spec.training import Training

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


class HindsightReplay:
    """Builds one environment on the learner, for its `compute_reward` and any `compute_terminated`."""

    def __init__(self, training: Training, spaces: Spaces, replay: ReplayBuffer) -> None:
        settings = training.algorithm.settings.hindsight_settings
        assert settings
        self._settings, self._clip, self._replay = settings, training.effective_reward_clip, replay
        (self._achieved, self._goal), (self._desired, desired) = (_find(spaces, key) for key in (ACHIEVED, DESIRED))
        if self._goal != desired:
            raise UnfixableError(f"hindsight needs goals of one kind: {ACHIEVED} is {self._goal}, {DESIRED} {desired}")
        self._env_config = EnvConfig(**training.env.model_dump())
        close_env(env := make_env(self._env_config))
        self._compute_terminated = _method(env, "compute_terminated")
        if (compute_reward := _method(env, "compute_reward")) is None:
            raise UnfixableError(f"hindsight needs compute_reward({ACHIEVED}, {DESIRED}, info) in {self._env_config}")
        self._compute_reward = compute_reward

    def relabel(self, batch: Transitions, slots: Array, uniforms: Array, gamma: float) -> None:
        """Gives most of the batch, which was read from `slots`, other goals, in place. `uniforms` is `[B, 2]`."""
        replay, settings, n_step = self._replay, self._settings, batch.rewards.shape[1]
        assert replay.episodes
        if not len(rows := np.flatnonzero(uniforms[:, 0] * (settings.goals + 1) < settings.goals)):
            return
        slots, shares = slots[rows], uniforms[rows, 1] if settings.strategy == "future" else np.ones(len(rows))
        goals = replay.read(replay.episodes.later_slots(slots, shares), 1, 1).next_observations[:, self._achieved]
        batch.observations[rows, self._desired], batch.rewards[rows] = goals, 0
        for step in range(n_step):
            one = replay.read(slots, 1, 1)
            batch.rewards[rows, step], terminal = self._outcomes(one, goals)
            one.next_observations[:, self._desired] = goals
            batch.next_observations[rows] = one.next_observations
            batch.discounts[rows] = np.where(terminal, 0, powers(gamma, n_step)[step + 1])
            slots = replay.next_slots(slots)
            if not (goes_on := ~terminal & (slots >= 0)).any():
                return
            rows, slots, goals = rows[goes_on], slots[goes_on], goals[goes_on]

    def _outcomes(self, steps: Transitions, goals: Array) -> tuple[Array, Array]:
        """Returns the reward `[B]` that each step would have had with its new goal, and whether it is terminal."""
        achieved, desired = (
            packed.copy().view(self._goal.dtype).reshape(len(goals), *self._goal.shape)
            for packed in (steps.next_observations[:, self._achieved], goals)
        )
        terminal = steps.discounts == 0
        try:
            rewards = np.asarray(self._compute_reward(achieved, desired, [{} for _ in goals]), float)
            if self._compute_terminated:
                pairs = zip(achieved, desired, strict=True)
                terminal = np.array([bool(self._compute_terminated(*pair, {})) for pair in pairs])
        except Exception as error:
            if is_machine_failure(error):
                raise
            cause = traceback.format_exc().strip()
            raise UnfixableError(f"{self._env_config} failed to judge goals for hindsight replay:\n{cause}") from None
        if rewards.shape not in ((len(goals),), (len(goals), 1)) or not np.isfinite(rewards).all():
            raise UnfixableError(
                f"compute_reward of {self._env_config} should return a finite reward for each of a batch of goals; "
                f"for {len(goals)} goals it returned {str(rewards)[:80]}"
            )
        return clip_rewards(rewards.ravel(), self._clip) if self._clip else rewards.ravel(), terminal


def _find(spaces: Spaces, key: str) -> tuple[slice, Space]:
    """Returns the bytes of a packed observation that hold one key, and that key's space."""
    space = spaces.observation
    leaf = dict(zip(*space.node[1:], strict=True)).get(key) if space.kind == "Dict" else None
    if not isinstance(leaf, int):
        raise UnfixableError(f"hindsight needs a Dict observation with an array as {key}; the policy sees {space}")
    sizes = [part.placeholder().nbytes for part in space.parts]
    return slice(sum(sizes[:leaf]), sum(sizes[: leaf + 1])), space.parts[leaf]


def _method(env: Any, name: str) -> Callable[..., Any] | None:
    """It asks each layer for its own attributes only, because a wrapper may warn of those that it passes on."""
    found = (getattr(layer, name) for layer in layers_of(env) if getattr_static(layer, name, None) is not None)
    return next(filter(callable, found), None)
