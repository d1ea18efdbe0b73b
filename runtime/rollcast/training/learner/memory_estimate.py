"""Estimates the memory that a job needs, so that one that cannot fit is refused before it takes any.

Every estimate is a lower bound: a job that could have run must never be refused.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rollcast.algorithms.frames import frame_layouts
from rollcast.envs.spaces import Spaces
from rollcast.envs.spec import EnvSpec
from rollcast.errors import UnfixableError
from rollcast.spec.training import Training

# The weights, Adam's two moments, the gradient and one more copy, each in float32.
_BYTES_PER_PARAMETER = 5 * 4
# Even the smallest Python environment takes this much, with its adapter.
_BYTES_PER_ENV = 1024
# A step's action, reward, log probability and flags.
_BYTES_PER_STEP = 18


@dataclass(frozen=True)
class MemoryLimits:
    """The bytes that a job's processes can use."""

    learner: int
    actor: int
    actors: int = 1
    """The number of actors among which the shards are divided."""
    learners: int = 1
    gpu: int | None = None
    shared: int | None = None
    """What all processes can use together, if they run on one machine."""


class Need(NamedTuple):
    """One use of memory, and the fields of `spec.training` that set its size."""

    nbytes: int
    what: str
    fields: str


def refuse_if_too_large(training: Training, env_spec: EnvSpec, limits: MemoryLimits) -> None:
    """Raises UnfixableError, with the fields to change, if the job cannot fit."""
    learning, experience = _learning_needs(training, env_spec, limits.learners), _experience_needs(training, env_spec)
    learner = experience if limits.gpu else learning + experience
    places = [
        ("the learner", learner, limits.learner),
        ("the learner's GPU", learning, limits.gpu),
        ("each actor", _actor_needs(training, env_spec, limits.actors), limits.actor),
        ("this machine", learner + _actor_needs(training, env_spec, 1)[:1], limits.shared),
    ]
    for place, needs, limit in places:
        if limit and (total := sum(need.nbytes for need in needs)) > limit:
            largest = max(needs)
            raise UnfixableError(
                f"the job needs at least {_size(total)} of memory on {place}, which has {_size(limit)}. "
                f"Of that, {_size(largest.nbytes)} is for {largest.what}: lower spec.training.{largest.fields}"
            )


def _learning_needs(training: Training, env_spec: EnvSpec, learners: int) -> list[Need]:
    """Returns what lies on the learner's device."""
    settings, network, groups = training.algorithm.settings, training.network, _learning_spaces(env_spec)
    hidden, inputs = network.hidden, [0 if network.custom else spaces.observation.size for spaces in groups]
    policy, critic = (
        sum(a * b for size in inputs for a, b in pairwise([size, *one.hidden]))
        for one in (network, network.for_critic())
    )
    parameters = policy + critic * (settings.action_head != "epsilon_greedy")
    widest = "network.criticHidden" if critic > policy else "network.hidden"
    snapshots = 0
    if league := training.agents.league:
        snapshots = min(league.size, 1 + min(training.total_steps // league.every_steps, training.rounds))
    rows, field = settings.rows_per_gradient_step(training.shard_steps, training.shards, training.total_steps)
    rows //= learners
    floats = min(math.prod(spaces.observation.shape) // (8 if spaces.observation.leaves else 1) for spaces in groups)
    return [
        Need(parameters * _BYTES_PER_PARAMETER, f"training {parameters:,} weights", widest),
        Need(snapshots * policy * 4, f"{snapshots} snapshots", "agents.league.size"),
        Need(
            rows * 4 * (floats + sum(hidden)),
            f"a batch of {rows:,} observations",
            f"algorithm.{training.algorithm.name}.{field}",
        ),
    ]


def _learning_spaces(env_spec: EnvSpec) -> list[Spaces]:
    return [group.spaces for group in env_spec.groups if group.learns]


def _experience_needs(training: Training, env_spec: EnvSpec) -> list[Need]:
    algorithm, groups = training.algorithm, _learning_spaces(env_spec)
    steps = training.round_steps if training.mode == "sync" else training.shard_steps
    step_bytes = min(map(_observation_bytes, groups)) + _BYTES_PER_STEP
    needs = [Need(steps * step_bytes, f"a round of {steps:,} steps", "rolloutSteps, envsPerShard or shards")]
    if replay := algorithm.settings.replay_settings:
        count = min(replay.buffer_size, training.total_steps)  # Memory that is never written costs nothing.
        field = f"algorithm.{algorithm.name}.{'replay.' * bool(algorithm.custom)}bufferSize"
        needs.append(Need(count * min(map(_transition_bytes, groups)), f"{count:,} transitions of replay", field))
    return needs


def _actor_needs(training: Training, env_spec: EnvSpec, actors: int) -> list[Need]:
    observation = min(_observation_bytes(group.spaces) for group in env_spec.groups)
    envs, steps = -(-training.shards // actors) * training.envs_per_shard, training.shard_steps
    each = observation + (0 if training.env.batched else _BYTES_PER_ENV)
    return [
        Need(envs * each, f"{envs:,} environments", "shards or envsPerShard"),
        Need(steps * (observation + _BYTES_PER_STEP), f"a rollout of {steps:,} steps", "rolloutSteps or envsPerShard"),
    ]


def _observation_bytes(spaces: Spaces) -> int:
    return math.prod(spaces.packed_shape) * np.dtype(spaces.observation.dtype).itemsize


def _transition_bytes(spaces: Spaces) -> int:
    """An image is taken to be a stack that gains one frame in each step."""
    layouts = frame_layouts(spaces)
    rest = _observation_bytes(spaces) - sum(layout.count * layout.frame_bytes for layout in layouts)
    return 2 * rest + sum(layout.frame_bytes for layout in layouts) + _BYTES_PER_STEP


def _size(nbytes: int) -> str:
    return f"{nbytes / 2**30:,.1f} GiB" if nbytes >= 2**30 else f"{nbytes / 2**20:,.0f} MiB"
