"""A job in one plain loop, with no processes and no messages: what a distributed run must equal."""

import torch

from rollcast.algorithms.policy import Policy
from rollcast.envs.factory import Recipe, make_env
from rollcast.envs.shard import Layout, Shard
from rollcast.envs.spaces import spaces_of
from rollcast.spec.training import Training
from rollcast.training.policy_file import policy_bytes
from rollcast.training.state import Counters, TrainingState


def walk_training(**changes):
    """`spec.training` for a job of 60 quick rounds."""
    training = {
        "env": {"factory": "tests.toys:walk"},
        "steps": 3840,
        "seed": 1,
        "shards": 4,
        "envsPerShard": 2,
        "rolloutSteps": 8,
        "algorithm": {"ppo": {"epochs": 1, "minibatchSize": 32, "learningRate": 0.003, "gamma": 0.5}},
        "network": {"hidden": [16]},
    }
    return training | changes


def train(document, *, rounds=None, checkpoint=None):
    torch.set_num_threads(1)
    training = Training.model_validate(document)
    recipe = Recipe(**training.env.model_dump())
    spaces, layout = (
        spaces_of(make_env(recipe)),
        Layout(recipe, training.seed, training.envs_per_shard, training.rollout_steps),
    )
    state = TrainingState.restore(training, checkpoint) if checkpoint else TrainingState(training, Counters(spaces, {}))
    shards = [Shard(layout, spaces, index) for index in range(training.shards)]
    assert not any(shard.restore(carry) for shard, carry in zip(shards, state.carries, strict=True))
    for number in range(state.counters.updates, rounds or training.rounds):
        rollouts = [shard.collect(number, Policy(state.collecting).sample) for shard in shards]
        state.learn(rollouts, state.carries_after(rollouts))
    return state


def final_policy(document):
    """The bytes of the job's policy.safetensors."""
    return policy_bytes(train(document).policy, Recipe(**Training.model_validate(document).env.model_dump()))
