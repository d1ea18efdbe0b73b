"""The sync and async loops, against a fake pool of actors and a real run folder."""

import random
from dataclasses import replace

import pytest

from rollcast.policies.policy_file import read_weights
from rollcast.training.errors import JobFailedError
from rollcast.training.learner.evaluations import MAX_PENDING
from rollcast.training.learner.trainer import StoppedError
from rollcast.training.protocol import EvalTask, RolloutTask, TaskResult
from tests.helpers.reference import DQN, IMPALA, final_policy

ROUND = 32
ASYNC = {"mode": "async", "algorithm": IMPALA}


def rollouts_first(tasks):
    return min(tasks, key=lambda task: isinstance(task, EvalTask))


def test_a_sync_round_is_collected_with_the_version_that_the_round_before_made(start):
    job = start(evaluation={"everySteps": 2 * ROUND, "episodes": 1})
    job.run()
    assert job.pool.events == [
        *(("collect", 0, 0, 0), ("collect", 1, 0, 0)),
        *(("collect", 0, 1, 1), ("collect", 1, 1, 1), ("evaluate", 64)),
        *(("collect", 0, 2, 2), ("collect", 1, 2, 2), ("evaluate", 96)),
    ]
    assert (job.report.steps, job.report.updates, job.saved()) == (96, 3, [32, 96])


def test_with_a_policy_lag_the_next_round_is_sent_out_before_the_update(start):
    job = start(policyLag=1)
    job.run()
    assert [(round, version) for _, shard, round, version in job.pool.events if shard == 0] == [(0, 0), (1, 0), (2, 1)]


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_the_weights_do_not_depend_on_the_order_of_arrival_or_on_failed_attempts(start, lag, seed):
    job, rng = (
        start(shards=4, steps=320, policyLag=lag, evaluation={"everySteps": 64, "episodes": 1}),
        random.Random(seed),
    )
    job.pool.choose = lambda tasks: rng.choice([*tasks, None])
    job.pool.alter = lambda _, result: TaskResult(error="an actor was lost") if rng.random() < 0.3 else result
    assert job.run() == final_policy(job.document)


@pytest.mark.parametrize("changes", [{}, {"policyLag": 1}, {"algorithm": DQN, "steps": 320}], ids=["ppo", "lag", "dqn"])
def test_told_to_stop_in_every_round_it_saves_and_resumes_to_the_same_weights(start, changes):
    job = start(**changes)
    for updates in range(1, job.state.training.rounds):
        job.stop = lambda job=job, updates=updates: job.state.policies.updates == updates and len(job.pool.waiting) == 1
        with pytest.raises(StoppedError):
            job.run()
        assert job.saved()[-1] == updates * ROUND
        job = start(**changes)
    assert job.run() == final_policy(job.document)


@pytest.mark.parametrize("changes", [{}, ASYNC], ids=["sync", "async"])
def test_it_saves_before_it_passes_on_the_pools_failure(start, changes):
    job = start(**changes)

    def fail():
        if job.state.policies.steps == 2 * ROUND:
            raise JobFailedError("too few actors")

    job.pool.before_poll = fail
    with pytest.raises(JobFailedError, match="too few actors"):
        job.run()
    assert job.saved() == [ROUND, 2 * ROUND]


def test_told_to_stop_as_a_rounds_last_rollout_arrives_it_starts_no_update(start):
    job = start()
    job.stop = lambda: job.state.policies.updates == 2 and not job.pool.waiting
    with pytest.raises(StoppedError):
        job.run()
    assert job.saved() == [ROUND, 2 * ROUND]


def test_an_update_that_fails_is_not_saved(start):
    job = start()

    def fail():
        if job.state.policies.updates == 2:
            raise JobFailedError("the actors were lost in the middle of an update")

    job.pool.serve_inference = fail
    with pytest.raises(JobFailedError):
        job.run()
    assert job.saved() == [ROUND]


@pytest.mark.parametrize("changes", [{}, ASYNC], ids=["sync", "async"])
def test_it_saves_after_each_update_once_that_is_due(start, changes):
    job = start(**changes, checkpoint={"everySeconds": 1e-9, "keep": 100})
    job.run()
    assert job.saved() == [32, 64, 96]


def test_while_actors_are_missing_it_saves_and_says_so(start):
    job, seen = start(), []

    def lose_actors_for_one_poll():
        if job.pool.shortfall:
            seen.append((job.report.note, job.saved()))
        job.pool.shortfall = "0 of 1 are here" if job.state.policies.updates == 2 and not seen else None

    job.pool.before_poll = lose_actors_for_one_poll
    assert job.run() == final_policy(job.document)
    assert (seen, job.report.note) == ([("waiting for actors: 0 of 1 are here", [32, 64])], "")


@pytest.mark.parametrize("changes", [{}, ASYNC], ids=["sync", "async"])
def test_the_first_version_to_reach_the_goal_is_the_final_policy_however_late_its_score_arrives(
    start, tmp_path, changes
):
    job = start(**changes, steps=10 * ROUND, evaluation={"everySteps": ROUND, "episodes": 1, "stopAtReturn": 64})
    job.pool.choose = lambda tasks: rollouts_first(tasks) if job.state.policies.updates < 5 else tasks[0]
    job.pool.alter = lambda task, result: replace(result, eval_returns=[task.steps]) if result.eval_returns else result
    final = job.run()
    assert (job.state.policies.steps, job.report.eval_return, read_weights(tmp_path, best=True)[0].steps) == (
        160 if changes else 64,  # Only an async job trains on while it waits for a score.
        64,
        64,
    )
    assert final == (tmp_path / "best.safetensors").read_bytes()


@pytest.mark.parametrize("changes", [{}, ASYNC], ids=["sync", "async"])
def test_training_waits_when_too_many_evaluations_are_unfinished(start, changes):
    job, backlogs = start(**changes, steps=20 * ROUND, evaluation={"everySteps": 1, "episodes": 1}), []
    job.pool.choose = rollouts_first
    job.pool.before_poll = lambda: backlogs.append(len(job.state.evaluations.pending))
    job.run()
    assert (max(backlogs), job.state.evaluations.latest.steps, job.pool.waiting) == (MAX_PENDING, 20 * ROUND, [])


def test_an_unfinished_evaluation_is_handed_out_again_after_a_restart(start):
    changes = {"evaluation": {"everySteps": ROUND, "episodes": 1}}
    job = start(**changes)
    job.pool.choose, job.stop = rollouts_first, lambda: job.state.policies.updates == 2
    with pytest.raises(StoppedError):
        job.run()
    again = start(**changes)
    again.run()
    assert [event[1] for event in again.pool.events if event[0] == "evaluate"] == [32, 64, 96]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"fingerprint": {"NumPy version": "0.1"}}, "actor-0 differs from the learner in NumPy version (0.1 against"),
        ({"restore_error": "episode 3 differed"}, "episode 3 differed"),
    ],
)
def test_a_result_that_ends_reproducibility_is_reported_and_saved_at_once(start, fault, reason):
    job = start()
    job.pool.alter = lambda task, result: replace(result, **fault) if task.round == 2 else result
    job.pool.before_poll = lambda: job.report.not_reproducible and 1 / 0  # A crash, which saves nothing.
    with pytest.raises(ZeroDivisionError):
        job.run()
    assert job.report.not_reproducible.startswith(reason)
    assert start().state.reproducibility.not_reproducible == job.report.not_reproducible


def test_the_async_loop_learns_without_waiting_for_a_slow_shard_and_drops_its_stale_rollout(start):
    job = start(mode="async", algorithm={"impala": {}}, steps=160, maxPolicyLag=2)
    slow = RolloutTask(1, 0)

    def choose(tasks):
        if slow in tasks:
            return next((task for task in tasks if (task == slow) == (job.state.policies.updates == 5)), None)
        return tasks[0]

    job.pool.choose = choose
    job.run()
    assert [event[1] for event in job.pool.events[:7]] == [0, 1, 0, 0, 0, 0, 0]
    assert (job.state.policies.steps, job.state.policies.updates, job.state.scheduler.stale_steps) == (160, 10, 16)
    # Each actor is entitled to a new version once its rollout has been learned from or dropped.
    assert (job.pool.consumed_from[:6], len(job.pool.consumed_from)) == (["actor-0"] * 5 + ["actor-1"], 11)


def test_the_async_loop_hands_out_again_what_was_in_flight_when_it_stopped(start):
    job = start(**ASYNC)
    job.stop = lambda: job.state.policies.updates == 1
    with pytest.raises(StoppedError):
        job.run()
    again = start(**ASYNC)
    again.run()
    assert job.pool.waiting and [event[1:3] for event in again.pool.events[: len(job.pool.waiting)]] == [
        (task.shard, task.round) for task in job.pool.waiting
    ]
    assert again.state.policies.steps == 3 * ROUND


def test_the_async_loop_says_when_its_commander_gives_no_task(start):
    job = start(**ASYNC, commander={"name": "tests.helpers.commanders:FaultyCommander", "config": {"how": "none"}})
    job.stop = lambda: job.report.note
    with pytest.raises(StoppedError):
        job.run()
    assert (job.report.note, job.pool.events) == ("waiting for the commander to give a task", [])
