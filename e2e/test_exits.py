"""The table of exit codes, with real containers."""

import json

from e2e.helpers import IDLE, python_command, rollcast


def job(learner=IDLE, actor=IDLE, actors=1, **policy):
    return {"learner": {"command": learner}, "actor": {"command": actor, "replicas": actors}, "faultTolerance": policy}


def exit_with(code, only=""):
    source = f"""
import os, sys, time
if os.environ["COMPONENT_NAME"].endswith({only!r}):
    print("output of incarnation", os.environ["ROLLCAST_INCARNATION"])
    sys.exit({code})
time.sleep(3600)"""
    return python_command(source)


def test_64_is_not_restarted(namespace):
    namespace.submit(job(actor=exit_with(64, only="actor-0"), actors=2))
    namespace.submit(job(learner=exit_with(64), actors=0, removeFailedContainers=True), "fatal")
    namespace.until(lambda: namespace.events("ComponentFailed")[1:], "both to fail")
    status = namespace.wait_status(phase="Running", readyActors=1, actors=1)
    assert (status["components"]["job-actor-0"]["state"], status["restarts"]) == ("Failed", {})
    namespace.wait_pods("redis-1", "learner-0-1", "actor-0-1", "actor-1-1")
    namespace.wait_status("fatal", phase="Failed", reason="NotRestartable")
    namespace.wait_pods(name="fatal")


def test_65_stops_the_other_pods_and_its_log_remains(namespace):
    namespace.submit(job(actor=exit_with(65)))
    status = namespace.wait_status(phase="Failed", reason="KillAll")
    assert status["message"] == "job-actor-0 exited with code 65: output of incarnation 1"
    namespace.wait_pods("actor-0-1")
    assert rollcast(namespace, "logs", "job", "-c", "actor-0") == "output of incarnation 1\n"


def test_1_is_restarted_up_to_the_limit(namespace):
    namespace.submit(job(learner=exit_with(1), actors=0, maxRejoinTimes=2))
    status = namespace.wait_status(phase="Failed", reason="RestartLimit")
    assert status["restarts"] == {"job-learner-0": 2}
    assert status["message"] == "job-learner-0 exited with code 1: output of incarnation 3"
    namespace.wait_pods("learner-0-3")


def test_a_program_that_does_not_exist_is_named(namespace):
    namespace.submit(job(learner=["no-such-program"], actors=0, maxRejoinTimes=0))
    assert "no-such-program" in namespace.wait_status(phase="Failed", reason="RestartLimit")["message"]


def test_a_job_queues_while_its_actors_have_no_node_and_gives_up_if_they_cannot_start(namespace):
    training = {"env": {"id": "CartPole-v1"}, "steps": 10**9, "algorithm": {"ppo": {}}}
    namespace.submit({"training": training, "faultTolerance": {"minimalPeers": 2, "timeoutForMinimalPeersSeconds": 60}})
    namespace.wait_status(phase="Running")
    namespace.change({"actor": {"template": {"spec": {"nodeSelector": {"no-such": "node"}}}}})
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "job-actor-1-1"}}
    path = f"/api/v1/namespaces/{namespace.namespace}/pods/job-actor-1-1/eviction"
    namespace.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction))
    status = namespace.wait_status(phase="Pending", reason="Queued")
    assert status["components"]["job-actor-1"]["lastExit"]["how"] == "was disrupted (EvictionByEvictionAPI)"

    namespace.change({"actor": {"template": None}, "faultTolerance": {"timeoutForMinimalPeersSeconds": 3}})
    namespace.wait_status(phase="Running", reason="Running", readyActors=2)
    namespace.change({"actor": {"image": "localhost/no-such-image:1"}})
    namespace.kubectl("delete", "pods", "--selector=rollcast.dev/component=job-actor-1", "--wait=false")
    status = namespace.wait_status(phase="Failed", reason="KillAll")
    assert status["message"].startswith("job-learner-0 exited with code 65: ") and "actor" in status["message"]
    assert status["restarts"] == {}
