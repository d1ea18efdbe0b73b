"""Shards: fixed groups of environments that give the same rollouts on whichever actor runs them."""

from rollcast.envs.shards.base import Sampler, SamplerContext, Shard, ShardConfig
from rollcast.envs.shards.batched import BatchedShard
from rollcast.envs.shards.multi_agent import MultiAgentShard
from rollcast.envs.shards.single_agent import SingleAgentShard
from rollcast.envs.spec import EnvSpec

__all__ = ["Sampler", "SamplerContext", "Shard", "ShardConfig", "make_shard"]


def make_shard(config: ShardConfig, env_spec: EnvSpec, index: int, recurrent_size: int = 0) -> Shard:
    """Returns the job's shard number `index`. Its environments are not built until `restore` is called."""
    shard_class = BatchedShard if config.env.batched else SingleAgentShard if env_spec.single_agent else MultiAgentShard
    return shard_class(config, env_spec, index, recurrent_size)
