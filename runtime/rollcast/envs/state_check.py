"""Tries an environment's `get_state` and `set_state` before a run relies on them. They may mean something else."""

import time
from contextlib import closing
from dataclasses import replace

import numpy as np

from rollcast.envs.factory import EnvConfig
from rollcast.envs.global_generators import FirstUseError
from rollcast.envs.scripted import random_action
from rollcast.envs.shard_state import shard_state_after
from rollcast.envs.shards import ShardConfig, make_shard
from rollcast.envs.spaces import Array
from rollcast.envs.spec import EnvSpec
from rollcast.errors import is_machine_failure

# It is odd, so that the state is seldom taken just as an episode of a fixed length has ended.
_STEPS = 23
# The trial goes on to the end of the episode, where a forgotten step counter shows, unless that takes more than these.
_MAX_ROUNDS, _MAX_SECONDS = 48, 10

_COMPARED = ("observations", "rewards", "done")


def state_problem(env_config: EnvConfig, env_spec: EnvSpec) -> str | None:
    """Says why a new environment does not go on from another's state as that one did, or returns None if it does."""
    while True:
        try:
            return _compare(ShardConfig(env_config, 0, 1, _STEPS), replace(env_spec, saves_state=True))
        except FirstUseError:
            continue
        except Exception as error:
            if is_machine_failure(error) or isinstance(error, ConnectionError):
                raise
            return f"{type(error).__name__}: {error}"


def _compare(config: ShardConfig, env_spec: EnvSpec) -> str | None:
    def sample(group: int, observations: Array, rng: np.random.Generator, _: object) -> tuple[Array, Array]:
        actions = [random_action(env_spec.groups[group].spaces, one, rng) for one in observations]
        return np.array(actions), np.zeros(len(actions), np.float32)

    # One is closed before the other is built, because a simulator may allow only one at a time.
    with closing(make_shard(config, env_spec, 0)) as shard:
        shard.restore([])
        state = shard_state_after([], shard.collect(0, sample), 0)
        expected, deadline = [shard.collect(1, sample)], time.monotonic() + _MAX_SECONDS
        while not expected[-1].returns and len(expected) < _MAX_ROUNDS and time.monotonic() < deadline:
            expected.append(shard.collect(len(expected) + 1, sample))
    with closing(make_shard(config, env_spec, 0)) as shard:
        if reason := shard.restore(state):
            return reason
        for number, rollout in enumerate(expected, 1):
            for ours, theirs in zip(rollout.trajectories, shard.collect(number, sample).trajectories, strict=True):
                if not all(np.array_equal(getattr(ours, name), getattr(theirs, name)) for name in _COMPARED):
                    return "a new environment that was given the state did not go on as the first one did"
    return None
