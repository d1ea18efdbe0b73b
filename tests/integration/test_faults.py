"""Jobs whose environments crash, hang or are not deterministic, and whose components freeze."""

import os
import signal
import sys

import pytest

from benchmarks.faults import kill
from tests.helpers.reference import final_policy, walk_training

pytestmark = pytest.mark.integration

SHORT_TRAINING = walk_training(steps=640)


@pytest.mark.parametrize(
    ("fault", "restarts", "logged"),
    [
        ("reset:exit:1", 1, ""),
        ("step:raise:2", 0, "RuntimeError: the simulator broke"),
        ("step:hang:1", 1, "took longer than taskTimeoutSeconds (3)"),
        ("step:hang-in-c:1", 1, "in _inject_fault"),
    ],
)
def test_a_transient_fault_of_the_environment_costs_only_time(start, fault, restarts, logged):
    run = start(
        {"training": SHORT_TRAINING | ({"taskTimeoutSeconds": 3} if "hang" in fault else {})},
        fault=fault,
        throttled=True,
    )
    assert run.finish() == 0, run.output
    assert (sum(run.status["restarts"].values()), run.status["reproducible"]) == (restarts, True)
    assert logged in run.log("actor-0") + run.log("actor-1")
    assert run.policy == final_policy(SHORT_TRAINING)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("reset:exit:100", "exited with code 3"),
        ("step:raise:100", 'raise RuntimeError("the simulator broke")'),
        ("step:hang:100", "threading.Event().wait()"),
    ],
)
def test_three_failures_of_one_shards_round_fail_the_job_with_the_cause(start, tmp_path, fault, cause):
    training = SHORT_TRAINING | {"shards": 1} | ({"taskTimeoutSeconds": 1} if "hang" in fault else {})
    run = start({"training": training}, fault=fault)
    assert (run.finish(), run.status["phase"], run.status["reason"]) == (1, "Failed", "KillAll")
    for text in (run.status["message"], run.output):
        assert "job-learner-0 exited with code 65: round 0 of shard 0 failed 3 times in a row" in text
        assert cause in text
    assert len(list(tmp_path.glob("fault-*"))) >= 3


def test_a_crash_in_the_reset_before_training_fails_the_job_with_the_cause(start):
    run = start({"training": SHORT_TRAINING, "faultTolerance": {"maxRejoinTimes": 1}}, fault="first-reset:exit:100")
    assert (run.finish(), run.status["reason"]) == (1, "TooFewActors")
    assert "exited with code 3" in run.status["message"]


@pytest.mark.parametrize(
    ("env", "fault", "cause"),
    [
        ({"id": "CartPol-v1"}, None, "cannot build the environment CartPol-v1: Environment `CartPol` doesn't exist"),
        ({"factory": "tests.helpers.toy_envs:walk"}, "step:1e30:1", "the loss is NaN or infinite (valueLoss"),
    ],
)
def test_a_mistake_that_no_restart_can_fix_fails_the_job_at_once(start, env, fault, cause):
    run = start({"training": SHORT_TRAINING | {"env": env}}, fault=fault)
    assert (run.finish(), run.status["reason"], run.status["restarts"]) == (1, "NotRestartable", {})
    assert cause in run.output
    assert "Traceback" not in run.output
    assert run.checkpoints == []


def test_resimulating_an_episode_may_take_longer_than_the_task_timeout(start):
    env = {"factory": "tests.helpers.toy_envs:walk", "kwargs": {"length": 10**9, "edge": 10**9}}
    spec = {
        "training": walk_training(env=env, shards=1, envsPerShard=1, rolloutSteps=50, steps=1000, taskTimeoutSeconds=2)
    }
    assert start(spec).finish() == 0
    run = start(spec, "--set", "spec.training.steps=1050", throttled=True)  # 1,000 steps of at least 4 ms
    assert (run.finish(), run.status["restarts"], run.status["reproducible"]) == (0, {}, True)


@pytest.mark.parametrize("victim", ["actor-0", "learner-0"])
def test_an_environment_with_unseeded_randomness_finishes_after_a_kill_and_says_so(start, throttle, victim):
    env = {"factory": "tests.helpers.toy_envs:walk", "kwargs": {"unseeded": True}}
    run = start({"training": walk_training(env=env), "actor": {"replicas": 1}}, throttled=True)
    run.wait(lambda: run.checkpoints and run.steps, "the first update")
    assert run.status["reproducible"]
    kill(run, victim)
    throttle.unlink()
    assert (run.finish(), run.steps, run.status["reproducible"]) == (0, 3840, False)
    assert "has randomness that reset(seed) does not set" in run.status["reproducibleReason"]
    assert "env.freshEachEpisode" in run.output


def test_an_environment_that_depends_on_the_order_of_a_set_is_restored(start, throttle):
    run = start(
        {"training": walk_training(env={"factory": "tests.helpers.toy_envs:hash_dependent"}), "actor": {"replicas": 1}},
        throttled=True,
    )
    run.advance()
    kill(run, "actor-0")
    throttle.unlink()
    assert (run.finish(), run.status["reproducible"]) == (0, True)


def test_an_actor_with_another_library_version_is_named(start, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import gymnasium\ngymnasium.__version__ = '1.0.0'\n")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    run = start({"training": SHORT_TRAINING, "actor": {"replicas": 1, "env": [{"name": "PYTHONPATH", "value": path}]}})
    assert (run.finish(), run.status["reproducible"]) == (0, False)
    assert "job-actor-0 differs from the learner in Gymnasium version (1.0.0 against" in run.output


def test_actors_carry_on_after_a_learner_that_paused_for_longer_than_every_timeout(start, throttle):
    training = walk_training(taskTimeoutSeconds=4, policyLag=1, waitForAllActors=True)
    timeouts = {"peerTimeoutSeconds": 2, "timeoutForMinimalPeersSeconds": 4}
    run = start({"training": training, "faultTolerance": timeouts}, throttled=True)
    run.advance()
    pids = [run.pid(name) for name in ("learner-0", "actor-0", "actor-1")]
    os.kill(pids[0], signal.SIGSTOP)
    idle = run.metrics("actor-0")["rollcast_actor_seconds_total:waiting"] + 7
    run.wait(lambda: run.metrics("actor-0")["rollcast_actor_seconds_total:waiting"] > idle, "the pause", pause=0.2)
    assert run.metrics("actor-0")["rollcast_live_peers:learner"] == 0
    os.kill(pids[0], signal.SIGCONT)
    run.advance()
    assert [run.pid(name) for name in ("learner-0", "actor-0", "actor-1")] == pids
    throttle.unlink()
    assert (run.finish(), run.status["restarts"]) == (0, {})
    assert run.policy == final_policy(training)


def test_below_its_minimal_peers_the_learner_saves_waits_and_at_the_timeout_exits_65(start):
    policy = {"minimalPeers": 2, "peerTimeoutSeconds": 2, "timeoutForMinimalPeersSeconds": 3}
    run = start({"training": walk_training(steps=10**9), "faultTolerance": policy})
    run.advance()
    os.kill(run.pid("actor-1"), signal.SIGSTOP)
    run.wait(lambda: "waiting for actors: 1 actor alive, of the 2 needed" in run.status["message"], "the wait")
    assert (run.finish(), run.status["reason"]) == (1, "KillAll")
    assert "exited with code 65: too few peers for more than 3 s" in run.status["message"]
    assert int(run.checkpoints[-1].stem) == run.steps
