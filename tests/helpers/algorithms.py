import numpy as np
import torch

from rollcast.algorithms.base import AlgorithmConfig
from rollcast.envs.shards import ShardConfig
from rollcast.envs.spaces import Space, Spaces
from rollcast.envs.spec import single_agent_spec
from rollcast.envs.trajectory import Trajectory
from rollcast.imports import find_callable
from rollcast.policies.heads import make_head
from rollcast.policies.network import InferenceNetwork
from rollcast.policies.weights import PolicySpec, PolicyWeights
from rollcast.spec.algorithms import ALGORITHMS
from rollcast.spec.training import Training
from rollcast.training.actor.worker import RolloutWorker
from rollcast.training.protocol import RolloutTask
from tests.helpers.reference import (
    env_config_of,
    walk_training,
)


def trajectory(rewards, *, done=None, truncated=None, finals=(), lengths=None, restarted=None, round=0):
    """Its arrays are given as `[T, B]`. An observation is 10 x its round + its step + 100 x its column."""
    rewards = np.array(rewards, float)
    steps, columns = rewards.shape
    observations = 10 * round + np.arange(steps + 1)[:, None] + 100 * np.arange(columns)

    def flags(given, shape=rewards.shape):
        return np.zeros(shape, bool) if given is None else np.array(given, bool)

    return Trajectory(
        observations=observations[..., None].astype(np.float32),
        actions=np.zeros(rewards.shape, np.int64),
        log_probs=np.zeros(rewards.shape, np.float32),
        rewards=rewards,
        done=flags(done),
        truncated=flags(truncated),
        final_observations=np.array(finals, np.float32).reshape(-1, 1),
        lengths=np.array(lengths or [steps] * columns),
        columns=np.arange(columns),
        rounds=np.full(columns, round),
        restarted=flags(restarted, columns),
    )


def perturbed(networks):
    generator = np.random.default_rng(1)
    for parameter in networks.requires_grad_(False).parameters():
        parameter += torch.tensor(generator.normal(0, 0.3, parameter.shape))
    return networks


def weights_of(spaces, algorithm, activation, *networks):
    """The weights that an algorithm of that name would publish with these torch networks."""
    arrays = {name: tensor.numpy() for network in networks for name, tensor in network.state_dict().items()}
    spec = PolicySpec(single_agent_spec(spaces), algorithm, ALGORITHMS[algorithm].action_head, activation)
    return PolicyWeights(0, 0, spec, [arrays])


def sample_actions(weights, packed, epsilon=0, rng=None):
    """The actions and log probabilities that an actor samples for packed observations."""
    network = InferenceNetwork(weights)
    head = make_head(weights.spec)
    return head.sample(network.forward(packed)[0], epsilon, rng or np.random.default_rng(0))


def build(spaces, algorithm, *, on_core=False, **changes):
    """A new instance of the job's algorithm, for these spaces: in torch, or on the core."""
    training = Training.model_validate(walk_training(algorithm=algorithm, **changes))
    settings = training.algorithm.settings
    cls = find_callable(settings.core_implementation if on_core else settings.implementation)
    return cls(AlgorithmConfig(training, single_agent_spec(spaces).groups[0]))


def collect(state, *, steps, rounds=1):
    """The last of some rollouts of a new shard of two environments, with the state's latest policy."""
    worker = RolloutWorker(ShardConfig(env_config_of(state), 1, 2, steps))
    for number in range(rounds):
        result = worker.run(RolloutTask(0, number, shard_state=None if number else []), state.policies.latest)
    return result.rollout


MASKED = Spaces(Space("Box", (2,), "float32"), Space("Discrete", (), "int64", choices=3), masked=True)
