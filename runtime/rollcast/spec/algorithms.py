"""`spec.training.algorithm`: the settings of each algorithm."""

from typing import Annotated

from pydantic import Discriminator, Field, Tag

from rollcast.spec.base import Count, Fraction, Model

# Far above any useful value, and far below what float32 holds.
LARGEST = 10**9
NonNegative = Annotated[float, Field(ge=0, le=LARGEST)]


class Ramp(Model):
    """A value that moves in a straight line over the job's steps."""

    start: NonNegative
    """The value at the first step."""
    end: NonNegative
    """The value at the last step."""


# The tags are not field names, so `problems` leaves them out of a mistake's path.
Schedule = Annotated[
    Annotated[NonNegative, Tag("<number>")] | Annotated[Ramp, Tag("<ramp>")],
    Discriminator(lambda value: "<ramp>" if isinstance(value, dict | Ramp) else "<number>"),
]


def value_at(schedule: float | Ramp, progress: float) -> float:
    """The schedule's value when `progress`, from 0 to 1, of the job is done."""
    if isinstance(schedule, Ramp):
        return schedule.start + (schedule.end - schedule.start) * progress
    return schedule


class PPO(Model):
    """Proximal policy optimization with a clipped objective."""

    learning_rate: Schedule = 3e-4
    """Adam's step size: a number, or {start, end}."""
    clip_range: Schedule = 0.2
    """How far the probability ratio may move from 1: a number, or {start, end}."""
    epochs: Count = 10
    """Passes over each round's data."""
    minibatch_size: Count = 64
    """Transitions in each gradient step. The last minibatch of a pass may be smaller."""
    gamma: Fraction = 0.99
    """The discount."""
    gae_lambda: Fraction = 0.95
    """The lambda of generalized advantage estimation."""
    entropy_coefficient: Schedule = 0.0
    """The weight of the entropy bonus: a number, or {start, end}."""
    value_coefficient: NonNegative = 0.5
    """The weight of the value loss."""
    max_grad_norm: Annotated[float, Field(gt=0, le=LARGEST)] = 0.5
    """Gradients are scaled down to at most this norm."""
    initial_log_std: Annotated[float, Field(ge=-20, le=5)] = 0.0
    """The first log standard deviation of Box actions."""


class Algorithm(Model):
    """Exactly one algorithm, with its settings."""

    ppo: PPO
    """Proximal policy optimization. `ppo: {}` takes every default."""
