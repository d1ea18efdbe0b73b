"""Action heads: how a policy network's outputs become actions. `rollcast.interfaces.ActionHead` is their interface.

A head has no weights, so an actor samples the same actions whether the network runs there or on the learner.
Outputs are laid out as the logits of every discrete choice, then the means of the continuous values, and then their
log standard deviations. Actions are returned before any clipping to the space's bounds.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.random import Generator

from rollcast.core.functions import exp, normal, sample_categorical, tanh
from rollcast.envs.spaces import Array, Space
from rollcast.interfaces import ActionHead, CriticKind
from rollcast.policies.weights import PolicySpec

HALF_LOG_TWO_PI = 0.9189385332046727
LOG_STD_BOUNDS = (-20.0, 2.0)
"""A squashed Gaussian's log standard deviation is clipped to this range."""


class _Head:
    squashed: bool
    critic: CriticKind

    def __init__(self, space: Space) -> None:
        self._space = space

    def probabilities(self, outputs: Array) -> list[Array]:
        ends = np.cumsum(self._space.counts, dtype=int)
        weights = [exp(logits - logits.max(axis=1, keepdims=True)) for logits in np.split(outputs, ends, axis=1)[:-1]]
        return [one / one.sum(axis=1, keepdims=True) for one in weights]


class _StochasticHead(_Head):
    squashed = False
    critic: CriticKind = "V(s)"


class Categorical(_StochasticHead):
    """A softmax over the actions of a Discrete space. Actions are `[B]`."""

    def sample(self, outputs: Array, epsilon: float, rng: Generator, noise: float = 0.0) -> tuple[Array, Array]:
        return sample_categorical(outputs, rng)

    def mode(self, outputs: Array) -> Array:
        return np.asarray(outputs.argmax(axis=1))


class DiagonalGaussian(_StochasticHead):
    """Independent Gaussians, for a space that has only Box values. Actions are `[B, act]`."""

    def sample(self, outputs: Array, epsilon: float, rng: Generator, noise: float = 0.0) -> tuple[Array, Array]:
        return _sample_gaussian(outputs[:, : self._space.size], outputs[:, self._space.size :], rng)

    def mode(self, outputs: Array) -> Array:
        return outputs[:, : self._space.size]


class Composite(_StochasticHead):
    """A softmax for each discrete choice and a Gaussian for each Box value, all independent.

    It serves MultiDiscrete, MultiBinary and nested spaces. Actions are float32 `[B, act]`.
    """

    def sample(self, outputs: Array, epsilon: float, rng: Generator, noise: float = 0.0) -> tuple[Array, Array]:
        values, log_densities = _sample_gaussian(self._means(outputs), outputs[:, self._space.size :], rng)
        logits = self._logits(outputs)
        choices, log_probs = (a.reshape(logits.shape[:2]) for a in sample_categorical(np.concatenate(logits), rng))
        return np.concatenate([choices, values], axis=1, dtype=np.float32), log_probs.sum(axis=1) + log_densities

    def mode(self, outputs: Array) -> Array:
        return np.concatenate([self._logits(outputs).argmax(axis=2), self._means(outputs)], axis=1, dtype=np.float32)

    def _means(self, outputs: Array) -> Array:
        return outputs[:, sum(self._space.counts) : self._space.size]

    def _logits(self, outputs: Array) -> Array:
        """Returns `[B, choices, options]`. A choice with fewer options than the largest is padded with -inf."""
        counts = self._space.counts
        padded = np.full((len(outputs), sum(counts) + 1), -np.inf, np.float32)
        padded[:, :-1] = outputs[:, : sum(counts)]
        return padded[:, logit_columns(counts)]


class EpsilonGreedy(_Head):
    """The action with the highest Q value, or with probability epsilon any allowed action. Actions are `[B]`."""

    squashed = False
    critic: CriticKind = "Q(s)"

    def sample(self, outputs: Array, epsilon: float, rng: Generator, noise: float = 0.0) -> tuple[Array, Array]:
        at_random, uniform = _sample_uniform(self._space, len(outputs), epsilon, rng)
        actions = np.where(at_random & (outputs > -np.inf), uniform, outputs).argmax(axis=1)
        return np.asarray(actions), np.zeros(len(outputs), np.float32)  # Nothing reads the log probabilities.

    def probabilities(self, outputs: Array) -> list[Array]:
        return [(np.arange(outputs.shape[1]) == self.mode(outputs)[:, None]).astype(np.float32)]

    def mode(self, outputs: Array) -> Array:
        return np.asarray(outputs.argmax(axis=1))


class SquashedGaussian(_Head):
    """The tanh of a Gaussian, or with probability epsilon a uniform action. Actions are `[B, act]`."""

    squashed = True
    critic: CriticKind = "Q(s, a)"

    def sample(self, outputs: Array, epsilon: float, rng: Generator, noise: float = 0.0) -> tuple[Array, Array]:
        space = self._space
        at_random, uniform = _sample_uniform(space, len(outputs), epsilon, rng)
        means, log_std = outputs[:, : space.size], outputs[:, space.size :].clip(*LOG_STD_BOUNDS)
        squashed = tanh(means + normal(rng, means.shape) * exp(log_std))
        actions = scale_actions(space, np.where(at_random, 2 * uniform - 1, squashed))
        return actions, np.zeros(len(outputs), np.float32)  # Nothing reads the log probabilities.

    def mode(self, outputs: Array) -> Array:
        return scale_actions(self._space, tanh(outputs[:, : self._space.size]))


class Deterministic(_Head):
    """The tanh of the outputs plus Gaussian noise, or with probability epsilon a uniform action `[B, act]`."""

    squashed = True
    critic: CriticKind = "Q(s, a)"

    def sample(self, outputs: Array, epsilon: float, rng: Generator, noise: float = 0.0) -> tuple[Array, Array]:
        at_random, uniform = _sample_uniform(self._space, len(outputs), epsilon, rng)
        noisy = np.minimum(np.maximum(tanh(outputs) + noise * normal(rng, outputs.shape), -1), 1)
        actions = scale_actions(self._space, np.where(at_random, 2 * uniform - 1, noisy))
        return actions, np.zeros(len(outputs), np.float32)  # Nothing reads the log probabilities.

    def mode(self, outputs: Array) -> Array:
        return scale_actions(self._space, tanh(outputs))


def stochastic_head(space: Space) -> ActionHead:
    """Returns the head with which an on-policy algorithm acts in this space."""
    if space.discrete:
        return Categorical(space)
    return Composite(space) if space.counts else DiagonalGaussian(space)


HEADS: dict[str, Callable[[Space], ActionHead]] = {
    "stochastic": stochastic_head,
    "epsilon_greedy": EpsilonGreedy,
    "squashed_gaussian": SquashedGaussian,
    "deterministic": Deterministic,
}
"""An algorithm's settings class names one of these as its `action_head`. Policy files store the name."""


def make_head(spec: PolicySpec, group: int = 0) -> ActionHead:
    """Builds the head of one of a job's policies."""
    return HEADS[spec.action_head](spec.env_spec.groups[group].spaces.action)


def scale_actions(space: Space, actions: Array) -> Array:
    """Maps actions `[B, act]` from the range -1 to 1 onto the space's bounds."""
    return np.asarray((actions + 1) / 2 * np.subtract(space.high, space.low) + space.low, np.float32)


def unscale_actions(space: Space, actions: Array) -> Array:
    """Maps actions `[B, act]` from the space's bounds onto the range -1 to 1."""
    spans = np.subtract(space.high, space.low)
    return np.asarray(2 * (actions - space.low) / np.where(spans > 0, spans, 1) - 1, np.float32)


@cache
def logit_columns(counts: tuple[int, ...]) -> Array:
    """For choices with `counts` options each, the output column of each option's logit, as `[choices, options]`.

    A choice with fewer options than the largest is padded with the column that comes after all the logits.
    """
    options, sizes = np.arange(max(counts)), np.array(counts)[:, None]
    return np.where(options < sizes, sizes.cumsum()[:, None] - sizes + options, sum(counts))


def _sample_gaussian(means: Array, log_std: Array, rng: Generator) -> tuple[Array, Array]:
    noise = normal(rng, means.shape)
    return means + noise * exp(log_std), np.add.reduce(-0.5 * noise * noise - log_std - HALF_LOG_TWO_PI, axis=1)


def _sample_uniform(space: Space, rows: int, epsilon: float, rng: Generator) -> tuple[Array, Array]:
    """Returns which rows act at random `[B, 1]`, and numbers from 0 to 1 `[B, space.size]` for them to act on."""
    return rng.random((rows, 1)) < epsilon, rng.random((rows, space.size))
