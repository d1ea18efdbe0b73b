"""Chooses the number of actors from the learner's timing of its rounds.

A model of the round proposes a change, and the next measurement judges it. A change that did not do what the model
expected is undone and is not tried again, so the number does not flap where the model is wrong, as on a full machine.
"""

from typing import TypeVar

from msgspec.structs import replace

from rollcast.lifecycle.components import Component, Role
from rollcast.lifecycle.reports import Report, Timing
from rollcast.lifecycle.status import AutoscaleStatus, ComponentState, Status
from rollcast.spec.job import JobSpec, TrainingJob
from rollcast.spec.training import Training

MIN_GAIN = 1.06
"""Actors are added only if they make the rounds this much faster."""
MAX_LOSS = 1.03
"""Actors are removed only if the rounds get no slower than this. The gap to MIN_GAIN absorbs noise."""
_SHORTEST_SECONDS = 1e-6

_Status = TypeVar("_Status", bound=Status)


def autoscale(job: TrainingJob, status: _Status, report: Report | None) -> _Status:
    """Returns `status` with the number of actors that the job should have now. Call it before `advance`."""
    if not (job.spec.actor.autoscale and job.spec.training):
        return status.model_copy(update={"autoscale": None}) if status.autoscale else status
    low, high = _limits(job.spec)
    state = status.autoscale or AutoscaleStatus(actors=initial_actors(job.spec))
    learner = status.components.get(Component(job.metadata.name, Role.LEARNER, 0).name)
    timing = report.timing if report and learner and report.incarnation == learner.incarnation else None
    actors = (status.components.get(Component(job.metadata.name, Role.ACTOR, i).name) for i in range(state.actors))
    failed = sum(record is not None and record.state is ComponentState.FAILED for record in actors) if timing else 0
    if not low <= state.actors <= high:
        state = AutoscaleStatus(actors=min(max(state.actors, low), high))
    elif timing and timing.actors == state.actors - failed and not status.finished:
        state = _next_state(state, replace(timing, actors=state.actors), job.spec.training, low, high)
    return status.model_copy(update={"autoscale": state})


def scaled(job: TrainingJob, status: Status) -> TrainingJob:
    """Returns the job with the number of actors that `autoscale` has chosen."""
    if status.autoscale is None or status.autoscale.actors == job.spec.actor.replicas:
        return job
    actor = job.spec.actor.model_copy(update={"replicas": status.autoscale.actors})
    return job.model_copy(update={"spec": job.spec.model_copy(update={"actor": actor})})


def initial_actors(spec: JobSpec) -> int:
    """The number of actors with which a job starts."""
    low, high = _limits(spec)
    return min(max(spec.actor.replicas, low), high)


def _limits(spec: JobSpec) -> tuple[int, int]:
    if not (spec.actor.autoscale and spec.training):
        return spec.actor.replicas, spec.actor.replicas
    useful = max(spec.training.shards, spec.fault_tolerance.minimal_peers)
    return min(spec.actor.autoscale.min, useful), min(spec.actor.autoscale.max, useful)


def _next_state(state: AutoscaleStatus, timing: Timing, training: Training, low: int, high: int) -> AutoscaleStatus:
    now, before = timing.actors, state.previous_actors
    if before and state.previous_round_seconds:
        speedup = state.previous_round_seconds / max(timing.round_seconds, _SHORTEST_SECONDS)
        if now > before and speedup < MAX_LOSS:
            return AutoscaleStatus(actors=before, floor=state.floor, ceiling=before)
        if now < before and speedup < 1 / MIN_GAIN:
            return AutoscaleStatus(actors=before, floor=before, ceiling=state.ceiling)

    busy = max(timing.round_seconds - timing.waiting_seconds, _SHORTEST_SECONDS)
    balance = max(timing.rollout_seconds, _SHORTEST_SECONDS) / busy
    if state.balance and not state.balance / 2 < balance < state.balance * 2:
        state = AutoscaleStatus(actors=now)
    counts = range(min(max(low, state.floor or low), now), max(min(high, state.ceiling or high), now) + 1)
    seconds = {count: _round_seconds(count, timing, training, busy) for count in counts}
    best = min(seconds.values())
    chosen = fewest = next(count for count in counts if seconds[count] <= best * MAX_LOSS)
    if fewest > now and seconds[now] < best * MIN_GAIN:
        chosen = now
    elif fewest > now:
        # About twice as many at a time, so that a machine's limit is found before it is far exceeded.
        worthwhile = next(count for count in counts if seconds[count] * MIN_GAIN <= seconds[now])
        step = min(fewest, max(2 * now, worthwhile))
        chosen = next(count for count in counts if seconds[count] <= seconds[step])

    learned = state.balance or float(f"{balance:.3g}") if state.floor or state.ceiling else None
    trial = (now, timing.round_seconds) if chosen != now else (None, None)
    return AutoscaleStatus(
        actors=chosen,
        previous_actors=trial[0],
        previous_round_seconds=trial[1],
        floor=state.floor,
        ceiling=state.ceiling,
        balance=learned,
    )


def _round_seconds(actors: int, timing: Timing, training: Training, busy: float) -> float:
    """The time that a round would take with this many actors. `busy` is the learner's own time in a round."""

    def collecting(count: int) -> float:
        # A sync round waits for the actor that has the most shards.
        shards = training.shards / count if training.mode == "async" else -(-training.shards // count)
        return shards * timing.rollout_seconds

    if training.mode == "async" or training.policy_lag:
        return max(collecting(actors), busy)
    return collecting(actors) + max(timing.round_seconds - collecting(timing.actors), busy)
