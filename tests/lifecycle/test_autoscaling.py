import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcast.lifecycle.autoscaling import autoscale, scaled
from rollcast.lifecycle.exits import Exit
from rollcast.lifecycle.reports import Report, Timing
from rollcast.lifecycle.status import Status
from rollcast.lifecycle.supervision import ObservedState, advance
from rollcast.spec.loader import job_from


def make_job(start=1, shards=8, limits=(1, 64), **training):
    algorithm = {"dqn" if training.get("mode") else "ppo": {}}
    training = {"env": {"id": "x"}, "steps": 1, "shards": shards, "algorithm": algorithm, **training}
    return job_from(
        {
            "training": training,
            "actor": {"replicas": start, "autoscale": dict(zip(("min", "max"), limits, strict=True))},
        }
    )


def measure(job, actors, rollout, learn, cores=99, noise=1.0):
    """Actors beyond `cores` only share them."""
    training, rollout = job.spec.training, rollout * max(actors / cores, 1)
    collect = rollout * (training.shards / actors if training.mode == "async" else -(-training.shards // actors))
    whole = max(collect, learn) if training.policy_lag or training.mode == "async" else collect + learn
    return Timing(
        actors=actors,
        round_seconds=whole * noise,
        waiting_seconds=(whole - learn) * noise,
        rollout_seconds=rollout * noise,
    )


def history(job, phases):
    """The number of actors after each measurement. Each phase has the arguments of `measure`."""
    status, counts = advance(job, autoscale(job, Status(), None), {}, 0), []
    for arguments in phases:
        timing = measure(job, scaled(job, status).spec.actor.replicas, *arguments)
        status = autoscale(job, status, Report(incarnation=1, timing=timing))
        counts.append(status.autoscale.actors)
    return counts


@pytest.mark.parametrize(
    ("job", "times", "expected"),
    [
        (make_job(), (1, 0.1), [2, 4, 8, 8]),
        (make_job(limits=(1, 7)), (1, 0.1), [2, 4, 4, 4]),  # Five to seven actors also need two rollouts each.
        (make_job(), (1, 0.1, 2), [2, 4, 2, 2, 2]),
        (make_job(8, policyLag=1), (1, 3.5), [3, 3, 3]),
        (make_job(8, mode="async"), (1, 4.1), [2, 2, 2]),
        (make_job(8), (0.001, 1), [1, 1]),
        (make_job(50, limits=(2, 64)), (0.001, 1), [2, 2]),
    ],
)
def test_the_numbers_of_actors(job, times, expected):
    assert history(job, [times] * len(expected)) == expected


def test_a_ceiling_is_forgotten_once_the_work_has_changed():
    assert history(make_job(), [(1, 0.1, 2)] * 5 + [(10, 0.1)] * 3)[4:] == [2, 4, 8, 8]


@given(
    st.integers(1, 32), st.integers(1, 32), st.floats(0.01, 30), st.integers(1, 40), st.integers(0, 1), st.integers()
)
@settings(derandomize=True, deadline=None, max_examples=150)
def test_it_settles_within_the_shards_and_stays_there_under_noise(start, shards, learn, cores, lag, seed):
    job, noise = make_job(start, shards, policyLag=lag), random.Random(seed)
    counts = history(job, [(1, learn, cores, noise.uniform(0.98, 1.02)) for _ in range(40)])
    assert max(counts) <= shards and len(set(counts[12:])) == 1
    if cores >= shards:
        best = min(measure(job, count, 1, learn).round_seconds for count in range(1, shards + 1))
        assert best / measure(job, counts[-1], 1, learn).round_seconds >= 0.9


def test_the_timing_of_another_learner_or_number_of_actors_changes_nothing():
    job = make_job(2)
    status = advance(job, autoscale(job, Status(), None), {}, 0)
    for incarnation, actors in ((0, 2), (1, 1)):
        assert autoscale(job, status, Report(incarnation=incarnation, timing=measure(job, actors, 1, 0.1))) == status


def test_an_actor_that_has_failed_for_good_does_not_end_the_scaling():
    job = make_job(2)
    status = advance(job, autoscale(job, Status(), None), {}, 0)
    status = advance(job, status, {"job-actor-0": ObservedState(exit=Exit(64))}, 1)
    assert autoscale(job, status, Report(incarnation=1, timing=measure(job, 1, 1, 0.1))).autoscale.actors == 4
