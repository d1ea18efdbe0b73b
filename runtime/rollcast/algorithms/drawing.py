"""From a network's outputs to actions. It needs no model, so an actor draws the same wherever the network runs."""

import math
from functools import cache

import numpy as np

from rollcast.envs.spaces import Array, Space

LOG_STD_BOUNDS = (-20.0, 2.0)
"""Of SAC's policy."""


@cache
def choice_table(counts: tuple[int, ...]) -> Array:
    """For each choice, the columns of its options' scores, filled up with the column after them all."""
    options, sizes = np.arange(max(counts)), np.array(counts)[:, None]
    return np.where(options < sizes, sizes.cumsum()[:, None] - sizes + options, sum(counts))


def best_actions(algorithm: str, space: Space, outputs: Array) -> Array:
    if space.discrete:
        return np.asarray(outputs.argmax(axis=1))
    means = outputs[:, sum(space.counts) : space.size]
    if space.counts:
        return np.concatenate([_scores(space, outputs).argmax(axis=2), means], axis=1, dtype=np.float32)
    return _scaled(space, np.tanh(means)) if algorithm == "sac" else means


def draw(
    algorithm: str, space: Space, outputs: Array, epsilon: float, generator: np.random.Generator
) -> tuple[Array, Array]:
    """Actions, before any clipping, and their log probabilities, which are 0 for the algorithms that need none."""
    if algorithm in ("dqn", "sac"):
        actions = _explore(space, outputs, epsilon, generator)
        return actions, np.zeros(len(actions), np.float32)
    if space.discrete:
        return _draw_choices(outputs, generator)
    values, log_densities = _draw_values(
        outputs[:, sum(space.counts) : space.size], outputs[:, space.size :], generator
    )
    if not space.counts:
        return values, log_densities
    scores = _scores(space, outputs)
    choices, log_probs = (a.reshape(scores.shape[:2]) for a in _draw_choices(np.concatenate(scores), generator))
    return np.concatenate([choices, values], axis=1, dtype=np.float32), log_probs.sum(axis=1) + log_densities


def _scores(space: Space, outputs: Array) -> Array:
    """By row, choice and option."""
    padded = np.full((len(outputs), sum(space.counts) + 1), -np.inf, np.float32)
    padded[:, :-1] = outputs[:, : sum(space.counts)]
    return padded[:, choice_table(space.counts)]


def _draw_choices(scores: Array, generator: np.random.Generator) -> tuple[Array, Array]:
    choices = (scores + generator.gumbel(size=scores.shape)).argmax(1)
    chosen = scores.take(np.arange(0, scores.size, scores.shape[1]) + choices)
    # Noise is too small for the chosen score to lie far below the highest, so nothing overflows.
    relative = np.subtract(scores.T, chosen, order="C")  # NumPy sums a few long rows faster than many short ones.
    return choices, -np.log(np.add.reduce(np.exp(relative, out=relative)))


def _draw_values(means: Array, log_std: Array, generator: np.random.Generator) -> tuple[Array, Array]:
    noise, log_std = generator.standard_normal(means.shape, np.float32), log_std.copy()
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
