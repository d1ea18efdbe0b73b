import dataclasses

import numpy as np

from rollcast.algorithms.drawing import draw
from rollcast.envs.cast import regroup
from rollcast.envs.factory import describe
from rollcast.envs.rollout import carry_after
from rollcast.envs.shard import Layout
from rollcast.training.workbench import new_shard


class Bench:
    """Shards of one job, under a random policy."""

    def __init__(self, recipe, envs=3, steps=10, seed=1, share=True):
        self.layout, self.cast = Layout(recipe, seed, envs, steps), regroup(describe(recipe), [], share=share)

    def shard(self, index=0, carry=(), settings=""):
        shard = new_shard(self.layout, self.cast, index)
        return shard, shard.restore(list(carry), settings)

    def sample(self, part, records, generator):
        spaces = self.cast.parts[part].spaces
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
            draws[spaces.forbidden(records)] = -np.inf
        return draws.argmax(axis=1) if spaces.action.discrete else draws, log_probs

    def run(self, shard, rounds, carry=(), settings=""):
        rollouts = []
        for number in rounds:
            rollouts.append(shard.collect(number, self.sample, settings))
            carry = carry_after(carry, rollouts[-1], self.layout.recipe.max_replay_steps)
        return rollouts, carry


def as_bytes(value):
    if dataclasses.is_dataclass(value):
        return as_bytes(list(vars(value).values()))
    if isinstance(value, list):
        return [as_bytes(item) for item in value]
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
