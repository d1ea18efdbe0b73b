import dataclasses

import numpy as np

from rollcast.algorithms.drawing import draw
from rollcast.envs.factory import describe_env
from rollcast.envs.shard_state import shard_state_after
from rollcast.envs.shards import ShardConfig, make_shard
from rollcast.envs.spec import group_agents


class Bench:
    """Shards of one job, under a random policy."""

    def __init__(self, recipe, envs=3, steps=10, seed=1, share=True):
        self.layout, self.cast = (
            ShardConfig(recipe, seed, envs, steps),
            group_agents(describe_env(recipe), [], share=share),
        )

    def shard(self, index=0, carry=(), settings=""):
        shard = make_shard(self.layout, self.cast, index)
        return shard, shard.restore(list(carry), settings)

    def sample(self, part, records, generator):
        spaces = self.cast.groups[part].spaces
        if spaces.action.counts and not spaces.action.discrete:
            return draw(
                "ppo",
                spaces.action,
                np.zeros((len(records), spaces.action.size + spaces.action.continuous), "f4"),
                0,
                generator,
            )
        draws = generator.standard_normal((len(records), spaces.action.size), np.float32)
        log_probs = -np.abs(draws[:, 0])
        if spaces.masked:
            draws[~spaces.action_mask(records)] = -np.inf
        return draws.argmax(axis=1) if spaces.action.discrete else draws, log_probs

    def run(self, shard, rounds, carry=(), settings=""):
        rollouts = []
        for number in rounds:
            rollouts.append(shard.collect(number, self.sample, settings))
            carry = shard_state_after(carry, rollouts[-1], self.layout.env.max_replay_steps)
        return rollouts, carry


def as_bytes(value):
    if dataclasses.is_dataclass(value):
        return as_bytes(list(vars(value).values()))
    if isinstance(value, list):
        return [as_bytes(item) for item in value]
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
