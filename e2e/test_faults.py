"""Kill anything, get the same model."""

import json
import re
from itertools import pairwise

import pytest

from e2e.place import CARTPOLE, OWN, cluster, python, rollcast, weights

own_nodes = pytest.mark.skipif(not OWN, reason="it cuts off a node, which only the cluster of e2e/run allows")

# The built-in actor with a pause in each step, so that no machine is fast enough to finish before the last fault.
BRAKED_ACTOR = """
import runpy, time
from gymnasium.envs.classic_control import CartPoleEnv
step = CartPoleEnv.step
CartPoleEnv.step = lambda *arguments: time.sleep(0.002) or step(*arguments)
runpy.run_module("rollcast.training", run_name="__main__")"""
BRAKED = {"spec.actor.command": python(BRAKED_ACTOR)}

# A ZeroMQ listener names its security mechanism in the greeting that it sends to whoever connects.
GREETING = """
import json, os, redis, socket, urllib.parse
entry = redis.Redis.from_url(os.environ["ROLLCAST_REGISTRY"]).hvals(os.environ["ROLLCAST_GROUP"] + ":learner")[0]
address = urllib.parse.urlsplit(json.loads(entry)["member"]["address"])
connection = socket.create_connection((address.hostname, address.port))
connection.sendall(b"\\xff" + bytes(8) + b"\\x7f\\x03")
print(connection.recv(64, socket.MSG_WAITALL)[12:32].rstrip(bytes(1)).decode())"""


def submit(namespace, **changes):
    """The example, with only such changes as leave the weights alone."""
    changes = {"metadata.name": "job", "spec.training.checkpoint.everySeconds": 1} | changes
    rollcast(namespace, "submit", CARTPOLE, *(f"--set={path}={json.dumps(value)}" for path, value in changes.items()))


def on_nodes(**nodes):
    """A role prefers its node, and so can move if that is lost."""
    changes = {}
    for role, node in nodes.items():
        term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
        preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
        changes[f"spec.{role}.template"] = {"spec": {"affinity": {"nodeAffinity": preferred}}}
    return changes


def trains_on(namespace, **incarnations):
    """Waits until these incarnations run and the learner has got further than before. Returns its steps."""

    def steps():
        status = namespace.status()
        assert status.get("phase", "Pending") in ("Pending", "Running"), status
        records = [(status.get("components", {}).get(f"job-{role}-0", {}), n) for role, n in incarnations.items()]
        running = all((record.get("incarnation"), record.get("state")) == (n, "Running") for record, n in records)
        return running and [status["progress"]["steps"]]

    (before,) = namespace.until(steps, f"incarnations {incarnations}")
    return namespace.until(lambda: (now := steps()) and now[0] > before and now[0], "more steps")


def finish(namespace, folder):
    status = namespace.wait_status(timeout=600, phase="Succeeded")
    assert (status["restarts"], status["reproducible"]) == ({}, True)
    rollcast(namespace, "fetch", "job", "--out", folder)
    steps = [json.loads(line)["steps"] for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert all(earlier < later for earlier, later in pairwise(steps))
    return weights(folder)


def resumed_at(namespace):
    return int(re.search(r"resuming from the checkpoint at step (\d+)", rollcast(namespace, "logs", "job"))[1])


def node_of(namespace, pod):
    return namespace.get("pods", pod)["spec"]["nodeName"]


def wait_for_node(namespace):
    namespace.until(lambda: not namespace.get("nodes", "node2")["spec"].get("taints"), "node 2 to be back")


@own_nodes
def test_pods_redis_the_operator_and_a_node_are_killed(namespace, admin, cartpole, tmp_path):
    submit(
        namespace, **on_nodes(learner="node1", redis="node1", actor="node2"), **BRAKED, **{"spec.encryption": "curve"}
    )
    trains_on(namespace, learner=1, actor=1)
    assert namespace.kubectl("exec", "job-actor-0-1", "--", *python(GREETING)) == "CURVE\n"
    namespace.delete("pods", "job-actor-0-1")
    trains_on(namespace, actor=2)
    namespace.delete("pods", "job-learner-0-1")
    trains_on(namespace, learner=2)
    namespace.kubectl("delete", "pod", "job-redis-1", "--force", "--grace-period=0")
    trains_on(namespace)

    assert {node_of(namespace, pod) for pod in ("job-actor-0-2", "job-actor-1-1")} == {"node2"}
    namespace.change({"actor": {"command": None}})
    cluster("stop-node", "2")
    try:
        admin.kubectl("delete", "pods", "--all", "--force", "--grace-period=0")
        trains_on(namespace, learner=2, actor=3)
        assert "deletionTimestamp" in namespace.get("pods", "job-actor-0-2")["metadata"]
        assert resumed_at(namespace) > 0
    finally:
        cluster("start-node", "2")
    assert finish(namespace, tmp_path) == weights(cartpole.folder)
    wait_for_node(namespace)


@own_nodes
def test_a_learner_is_cut_off_and_the_job_suspended_deleted_and_continued(namespace, cartpole, tmp_path):
    rarely = {"spec.training.checkpoint.everySeconds": 3600}  # So each checkpoint is one that a fault caused.
    submit(namespace, **on_nodes(learner="node2", redis="node1", actor="node1"), **BRAKED, **rarely)
    trains_on(namespace, learner=1)
    assert node_of(namespace, "job-learner-0-1") == "node2"
    cluster("cut-node", "2")  # The old learner runs on, and can still write to the volume.
    try:
        trains_on(namespace, learner=2)
    finally:
        cluster("join-node", "2")
    namespace.until(lambda: not namespace.get("pods", "job-learner-0-1"), "the old learner to go")
    reached = trains_on(namespace, learner=2)
    rollcast(namespace, "fetch", "job", "--out", tmp_path / "running")
    assert any((tmp_path / "running/checkpoints").iterdir())

    namespace.change({"suspend": True})
    namespace.wait_pods()
    namespace.change({"suspend": False, "actor": {"replicas": 1}})
    trains_on(namespace, learner=3)
    steps = resumed_at(namespace)
    assert steps >= reached

    storage = namespace.status()["storage"]
    namespace.delete("trainingjobs", "job")
    namespace.wait_pods()
    submit(namespace, **{"spec.storage": storage})
    assert finish(namespace, tmp_path / "end") == weights(cartpole.folder)
    assert resumed_at(namespace) > steps
    wait_for_node(namespace)
