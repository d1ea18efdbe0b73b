"""Runs shards under a random policy."""

import dataclasses

import numpy as np

from rollcast.envs.probe import describe_env
from rollcast.envs.shard_state import shard_state_after
from rollcast.envs.shards import ShardConfig, make_shard
from rollcast.envs.spec import group_agents


class ShardRunner:
    """Builds the shards of one job and collects rounds from them, keeping their state as a learner would."""

    def __init__(self, env_config, num_envs=3, steps=10, seed=1, share=True):
        self.config = ShardConfig(env_config, seed, num_envs, steps)
        self.env_spec = group_agents(describe_env(env_config), [], share=share)

    def new_shard(self, index=0):
        """Returns a shard that is ready for its first round."""
        return self.restore([], index=index)[0]

    def restore(self, state, env_kwargs="", index=0):
        """Returns a new shard in the given state, and the reason if it could not be brought there."""
        shard = make_shard(self.config, self.env_spec, index)
        return shard, shard.restore(state, env_kwargs)

    def collect(self, shard, rounds, state=(), env_kwargs=""):
        """Returns the rollouts of the given rounds, and the shard's state after them."""
        rollouts = []
        for number in rounds:
            rollouts.append(shard.collect(number, self.sample, env_kwargs))
            state = shard_state_after(state, rollouts[-1], self.config.env.max_replay_steps)
        return rollouts, state

    def sample(self, group, observations, generator, context=None):
        """A `Sampler` that picks allowed actions at random, with made-up log probabilities."""
        spaces, batch = self.env_spec.groups[group].spaces, len(observations)
        noise = generator.standard_normal((batch, spaces.action.size), np.float32)
        log_probs = -np.abs(noise[:, 0])
        if spaces.action.discrete:
            if spaces.masked:
                noise[~spaces.action_mask(observations)] = -np.inf
            return noise.argmax(axis=1), log_probs
        choices = [generator.integers(count, size=batch) for count in spaces.action.counts]
        return np.column_stack([*choices, noise[:, : spaces.action.continuous]]).astype(np.float32), log_probs


def as_bytes(value):
    """Turns rollouts or shard states into something that is equal only if all their arrays are, bit for bit."""
    if dataclasses.is_dataclass(value):
        return as_bytes(list(vars(value).values()))
    if isinstance(value, list | tuple):
        return [as_bytes(item) for item in value]
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
