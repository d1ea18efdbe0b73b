"""ActorProxy against worker processes, outside a job."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from rollcast import (
    ActorProxy,
    ActorWorker,
    MessageType,
    MinimalPeersError,
    PayloadKey,
    PeerLostError,
    ProxyConfigError,
    RolloutError,
    RolloutMode,
    Scheduler,
    SessionType,
    SimpleLearner,
)
from tests.episodic.fakes import BufferedAgent, EchoActor
from tests.helpers.system import RedisServer, wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def redis():
    server = RedisServer()
    yield server
    server.kill()


@pytest.fixture
def start_workers(redis):
    """An ActorProxy and its workers w0, w1 ..., each side naming the other as MARO 0.2 does."""
    workers, actors = [], []

    def start_workers(count, **policy):
        params = {"group_name": uuid.uuid4().hex, "redis_address": redis.url, "timeout": 60}
        arguments = json.dumps(params | {"expected_peers": {"learner": 1}})
        for index in range(count):
            command = [sys.executable, "-m", "tests.episodic.program", "echo", arguments]
            workers.append(subprocess.Popen(command, cwd=ROOT, env=os.environ | {"COMPONENT_NAME": f"w{index}"}))
        actors.append(ActorProxy(params | policy | {"expected_peers": {"actor": count}}))
        return actors[0], workers

    yield start_workers
    for worker in workers:
        worker.kill()
        worker.wait()
    for actor in actors:
        actor.proxy.close()


def test_workers_get_the_request_with_seeds_of_their_own_and_stop_on_exit(start_workers):
    actor, workers = start_workers(2)
    assert (actor.proxy.component_type, actor.proxy.peers) == ("actor_proxy", {"actor_worker": ["w0", "w1"]})
    performance, experience = actor.roll_out(RolloutMode.TRAIN, {"a": 1}, {"a": 0.5}, seed=7)
    request = {"mode": RolloutMode.TRAIN, "models": {"a": 1}, "epsilon": {"a": 0.5}}
    assert performance == {"w0": request | {"seed": 7}, "w1": request | {"seed": 8}}
    assert (experience["a"]["seed"], len(experience["a"]["rows"])) == ([7, 8], 4)
    performance, experience = actor.roll_out(RolloutMode.VALIDATION)
    assert (performance["w1"]["seed"], experience) == (None, None)

    agent = BufferedAgent()
    learner = SimpleLearner({"a": agent}, actor, Scheduler(3), seed=0)
    learner.learn()
    assert (agent.pool, learner.test()["w1"]["seed"]) == (list(range(6)), 7)
    learner.exit()
    assert [worker.wait(60) for worker in workers] == [0, 0]
    assert actor.roll_out(RolloutMode.EXIT) == (None, None)


def test_a_workers_mistake_reaches_the_caller_and_the_worker_serves_on(start_workers):
    actor, _ = start_workers(2)
    causes = {
        "raise": r"fakes\.py.*ZeroDivisionError: the simulator broke",
        "unsendable": "cannot send a builtins.object",
        "one value": r"should return \(performance, experience by agent\); found 3.0",
    }
    for fault, cause in causes.items():
        with pytest.raises(RolloutError, match=f"(?s)failed in w1.*{cause}"):
            actor.roll_out(RolloutMode.TRAIN, epsilon_dict={"w1": fault})
    assert list(actor.roll_out(RolloutMode.TEST)[0]) == ["w0", "w1"]


def test_without_rejoin_a_worker_killed_between_calls_is_an_error(start_workers):
    actor, workers = start_workers(2)
    for index in (0, 1):
        workers[index].kill()
        wait_until(lambda name=f"w{index}": name not in actor.proxy.get_peers(), "the loss to be noticed")
        with pytest.raises(PeerLostError, match=f"w{index}"):
            actor.roll_out(RolloutMode.TRAIN)
    with pytest.raises(PeerLostError, match="w1"):
        actor.roll_out(RolloutMode.TRAIN)


def test_with_rejoin_the_others_results_are_returned_until_none_is_left(start_workers):
    actor, _ = start_workers(2, enable_rejoin=True, timeout_for_minimal_peer_number=1)
    performance, experience = actor.roll_out(RolloutMode.TRAIN, epsilon_dict={"w0": "die"}, seed=0)
    assert (list(performance), experience["a"]["seed"], actor.seeds_used) == (["w1"], [1], 2)
    with pytest.raises(MinimalPeersError):
        actor.roll_out(RolloutMode.TRAIN, epsilon_dict={"w1": "die"})


def test_exit_does_not_wait_for_the_minimal_peers(start_workers):
    actor, workers = start_workers(2, enable_rejoin=True, minimal_peers=2)
    workers[0].kill()
    wait_until(lambda: actor.proxy.shortfall, "the loss to be noticed")
    assert (actor.roll_out(RolloutMode.EXIT), workers[1].wait(60)) == ((None, None), 0)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"expected_peers": {"worker": 2}}, "at least one 'actor_worker' in expected_peers"),
        ({"component_type": "master"}, "always 'actor_proxy'"),
        ({}, "expected_peers is required outside a job"),
    ],
)
def test_parameters_that_cannot_work_are_refused(params, cause, tmp_path):
    with pytest.raises(ProxyConfigError, match=cause):
        ActorProxy({"group_name": "group", "redis_address": tmp_path.as_uri()} | params)


def test_a_worker_needs_an_actor_and_a_dict():
    with pytest.raises(TypeError, match=r"local_actor needs a method roll_out\(\)"):
        ActorWorker(BufferedAgent())
    with pytest.raises(ProxyConfigError, match="should be a dict"):
        ActorWorker(EchoActor(), "group")


def test_an_exit_that_is_sent_as_a_task_gets_a_reply(start_workers):
    actor, [worker] = start_workers(1)
    payload = {PayloadKey.RolloutMode: RolloutMode.EXIT}
    [reply] = actor.proxy.broadcast(MessageType.ROLLOUT, SessionType.TASK, payload=payload, timeout=60)
    assert (reply.source, worker.wait(60)) == ("w0", 0)
