import numpy as np
import torch

from rollcast.algorithms.policy import Blueprint, Policy, Snapshot
from rollcast.envs.spec import single_agent_spec
from rollcast.envs.trajectory import Trajectory


def track(rewards, *, ended=None, timed_out=None, finals=(), lengths=None, restarted=None, round=0):
    """By step, then by column. An observation is 10 x its round + its step + 100 x its column."""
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
        done=flags(ended),
        truncated=flags(timed_out),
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


def policy_of(spaces, algorithm, activation, *networks):
    arrays = {name: tensor.numpy() for network in networks for name, tensor in network.state_dict().items()}
    return Policy(Snapshot(0, 0, Blueprint(single_agent_spec(spaces), algorithm, activation), [arrays]))
