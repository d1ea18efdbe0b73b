"""Every algorithm, mode and kind of environment, in jobs whose processes are killed or frozen."""

import json
import os
import re
import signal

import pytest

from benchmarks.faults import kill
from rollcast.storage.checkpoints import newest_checkpoint
from tests.helpers.faults import FREQUENT_CHECKPOINTS, kill_an_actor_and_the_learner, throttled
from tests.helpers.reference import (
    CURRICULUM,
    DQN,
    HARBOUR,
    IMPALA,
    PRIORITIZED_DQN,
    SAC,
    TICTACTOE,
    final_policy,
    walk_training,
)

pytestmark = pytest.mark.integration

DQN_WITH_FALLING_EPSILON = {"dqn": PRIORITIZED_DQN["dqn"] | {"exploration": {"start": 1, "end": 0, "fraction": 1}}}
PRINTING_COMMANDER = {"name": "tests.helpers.commanders:PrintingCommander"}


@pytest.mark.parametrize(
    "changes",
    [
        {"algorithm": SAC, "env": throttled({"factory": "tests.helpers.toy_envs:ContinuousBandit"})},
        {"algorithm": IMPALA, "env": throttled(HARBOUR), "inference": "remote", "rewardClip": {"min": -1}},
        {"algorithm": DQN_WITH_FALLING_EPSILON, "env": throttled(TICTACTOE), "agents": {"share": False}},
        CURRICULUM | {"env": throttled(CURRICULUM["env"]), "policyLag": 1},
    ],
    ids=["sac", "remote-parallel-impala", "turn-based-dqn", "curriculum"],
)
def test_a_sync_job_ends_with_the_same_weights(start, throttle, changes):
    training = walk_training(checkpoint=FREQUENT_CHECKPOINTS, **changes)
    run = start({"training": training}, throttled=True)
    run.advance()
    if changes.get("inference"):
        run.wait(lambda: "rollcast_agent_return:keeper" in run.metrics("learner-0"), "an episode's end")
        assert run.metrics("learner-0")["rollcast_models_sent_total"] == 0
    kill_an_actor_and_the_learner(run, throttle)
    assert (run.policy, run.status["reproducible"]) == (final_policy(training), True)
    if "dqn" in training["algorithm"]:  # Epsilon goes on after the resume.
        assert [row["epsilon"] for row in run.rows] == pytest.approx([1 - (r["steps"] - 64) / 3840 for r in run.rows])


@pytest.mark.parametrize(
    "changes",
    [
        {
            "algorithm": {"dqn": PRIORITIZED_DQN["dqn"] | {"exploration": {"perShard": True}}},
            "modelDistribution": "consumed",
        },
        # test_learners.py has this job too, with two learners and no faults.
        pytest.param({"algorithm": IMPALA, "inference": "remote"}, marks=pytest.mark.repeat),
    ],
    ids=["ape-x", "remote-impala"],
)
def test_an_async_job_still_learns(start, throttle, changes):
    evaluation = {"everySeconds": 0.3, "episodes": 3}
    training = walk_training(
        mode="async", seed=2, steps=6400, checkpoint=FREQUENT_CHECKPOINTS, evaluation=evaluation, **changes
    )
    run = start({"training": training, "evaluator": {"replicas": 1}}, throttled=True)
    kill_an_actor_and_the_learner(run, throttle)
    scores = re.findall(r"step (\d+) has a mean return of (.+)", run.log("learner-0"))
    assert max(float(score) for _, score in scores) > 22  # Untrained, this seed scores under 2.
    assert (run.steps, run.rows[-1]["evalSteps"], run.status["reproducible"]) == (6400, 6400, False)
    assert len(scores) > 2
    if "dqn" in changes["algorithm"]:
        assert newest_checkpoint(run.out)[0].arrays["algorithm/adam.steps.policy.0.weight"] == (6400 - 128) // 10


def test_actors_pause_for_a_slow_learner(start, tmp_path):
    (tmp_path / "slow").touch()
    training = walk_training(mode="async", algorithm=DQN, steps=10**9, commander=PRINTING_COMMANDER, maxQueueBytes=3000)
    run = start({"training": training, "actor": {"replicas": 3}})
    sizes = set()
    while run.steps < 640:
        run.advance()
        sizes.add(run.metrics("learner-0")["rollcast_queue_bytes"])
    collected = sum(run.metrics(f"actor-{index}")["rollcast_actor_steps_total"] for index in range(3))
    learner = run.metrics("learner-0")
    assert 0 < max(sizes) <= 3000  # Three rollouts, and one more that is being learned from.
    assert collected - learner["rollcast_steps_total"] - learner["rollcast_stale_steps_total"] <= 16 * (3 + 1 + 4)


def test_in_async_mode_nobody_waits_for_a_frozen_actor_and_its_stale_rollouts_are_dropped(start):
    training = walk_training(mode="async", algorithm=IMPALA, steps=10**9, maxPolicyLag=4)
    run = start({"training": training, "faultTolerance": {"peerTimeoutSeconds": 3600}})
    run.advance()
    run.wait(lambda: run.metrics("actor-0")["rollcast_actor_steps_total"], "the actor to work")
    os.kill(run.pid("actor-0"), signal.SIGSTOP)
    steps = run.metrics("learner-0")["rollcast_steps_total"]
    run.wait(lambda: run.steps > steps + 1000, "training without it")
    stale = run.metrics("learner-0")["rollcast_stale_steps_total"]
    os.kill(run.pid("actor-0"), signal.SIGCONT)
    run.wait(lambda: run.metrics("learner-0")["rollcast_stale_steps_total"] > stale, "a stale rollout")
    assert max(row["policyLag"] for row in run.rows) <= 4


def test_the_commander_is_told_of_actors_and_of_failed_rollouts(start, throttle):
    training = walk_training(steps=10**9, commander=PRINTING_COMMANDER)
    run = start({"training": training}, fault="step:raise:1", throttled=True)
    run.wait(lambda: "task space 2" in run.log("learner-0"), "both actors")
    run.advance()
    kill(run, "actor-0")
    run.wait(lambda: re.findall(r"task space (\d)", run.log("learner-0")) == list("1212"), "the actor's return")
    assert "collector task failed: RuntimeError: the simulator broke" in run.log("learner-0")


def test_the_commander_is_told_of_a_failed_update(start):
    run = start({"training": walk_training(commander=PRINTING_COMMANDER)}, fault="step:1e30:1")
    assert run.finish() == 1
    assert "learner task failed: the loss is NaN or infinite" in run.log("learner-0")


@pytest.mark.parametrize("wait", [False, True])
def test_training_starts_without_an_actor_that_is_still_building_unless_told_to_wait(start, tmp_path, wait):
    training = walk_training(steps=640, waitForAllActors=wait)
    run = start({"training": training}, fault="build:wait:1")
    if wait:
        run.wait(lambda: "1 of 2 actor(s) have built the environment" in run.status.get("message", ""), "the wait")
        assert run.steps == 0
        (tmp_path / "go").touch()
    assert (run.finish(), run.policy) == (0, final_policy(training))


@pytest.mark.parametrize(("failures", "code"), [(2, 0), (100, 1)])
def test_a_failure_to_build_is_reported_with_its_cause(start, failures, code):
    run = start({"training": walk_training(steps=640), "actor": {"replicas": 1}}, fault=f"build:raise:{failures}")
    assert run.finish() == code
    assert "job-actor-0 could not build the environment" in run.output
    assert "RuntimeError: the simulator broke" in run.output
    assert ("building the environment failed 3 times in a row" in json.dumps(run.status)) == bool(code)


def test_an_evaluator_that_cannot_import_the_environment_leaves_its_work_to_the_actors(start, throttle):
    training = walk_training(evaluation={"everySteps": 640, "episodes": 1})
    evaluator = {"replicas": 1, "env": [{"name": "TOY_FAULT", "value": "build:import:100"}]}
    run = start({"training": training, "evaluator": evaluator}, throttled=True)
    run.wait(lambda: "job-evaluator-0 could not build the environment" in run.output, "the warning")
    throttle.unlink()
    assert (run.finish(), run.rows[-1]["evalSteps"]) == (0, 3840)
    assert "No module named 'simulator'" in run.output


def test_a_lost_evaluation_is_assigned_again(start, throttle):
    env = {"factory": "tests.helpers.toy_envs:walk", "kwargs": {"length": 200, "edge": 1000}}
    training = walk_training(env=env, steps=6400, evaluation={"everySteps": 640, "episodes": 3})
    run = start({"training": training, "evaluator": {"replicas": 1}}, throttled=True)
    run.wait(lambda: "metrics at" in run.log("evaluator-0"), "the evaluator")
    run.wait(lambda: run.metrics("evaluator-0")["rollcast_actor_seconds_total:evaluating"], "its first evaluation")
    os.kill(run.pid("evaluator-0"), signal.SIGSTOP)
    steps = run.steps
    run.wait(lambda: run.steps > steps + 640, "another to be handed to it")
    kill(run, "evaluator-0")
    throttle.unlink()
    assert run.finish() == 0
    assert re.findall(r"step (\d+) has a mean", run.log("learner-0")) == [str(s) for s in range(640, 6401, 640)]
