"""From a network's outputs to actions. It needs no model, so an actor draws the same wherever the network runs."""

import math

import numpy as np

from rollcast.envs.spaces import Array, Space

LOG_STD_BOUNDS = (-20.0, 2.0)
"""Of SAC's policy."""


def best_actions(algorithm: str, space: Space, outputs: Array) -> Array:
    if space.discrete:
        return np.asarray(outputs.argmax(axis=1))
    means = outputs[:, : space.size]
    return _scaled(space, np.tanh(means)) if algorithm == "sac" else means


def draw(
    algorithm: str, space: Space, outputs: Array, epsilon: float, generator: np.random.Generator
) -> tuple[Array, Array]:
    """Actions, before any clipping, and their log probabilities, which are 0 for the algorithms that need none."""
    if algorithm in ("dqn", "sac"):
        actions = _explore(space, outputs, epsilon, generator)
        return actions, np.zeros(len(actions), np.float32)
    if space.discrete:
        actions = (outputs + generator.gumbel(size=outputs.shape)).argmax(axis=1)
        outputs = outputs - outputs.max(axis=1, keepdims=True)
        return actions, outputs[np.arange(len(actions)), actions] - np.log(np.exp(outputs).sum(axis=1))
    means, log_std = outputs[:, : space.size], outputs[:, space.size :].copy()
    noise = generator.standard_normal(means.shape, np.float32)
    log_densities = -0.5 * noise * noise - log_std - 0.5 * math.log(2 * math.pi)
    return means + noise * np.exp(log_std), log_densities.sum(axis=1)


def unscaled(space: Space, actions: Array) -> Array:
    """From the environment's bounds to -1 and 1."""
    spans = np.subtract(space.high, space.low)
    return np.asarray(2 * (actions - space.low) / np.where(spans > 0, spans, 1) - 1, np.float32)


def _scaled(space: Space, actions: Array) -> Array:
    return np.asarray((actions + 1) / 2 * np.subtract(space.high, space.low) + space.low, np.float32)


def _explore(space: Space, outputs: Array, epsilon: float, generator: np.random.Generator) -> Array:
    """A share `epsilon` of the actions is uniform over those that are allowed."""
    at_random, uniform = generator.random((len(outputs), 1)) < epsilon, generator.random((len(outputs), space.size))
    if space.discrete:
        return np.asarray(np.where(at_random & (outputs > -np.inf), uniform, outputs).argmax(axis=1))
    means, log_std = outputs[:, : space.size], outputs[:, space.size :].clip(*LOG_STD_BOUNDS)
    drawn = np.tanh(means + generator.standard_normal(means.shape, np.float32) * np.exp(log_std))
    return _scaled(space, np.where(at_random, 2 * uniform - 1, drawn))
