"""A job that loses pods, Redis, the operator or a node ends with the weights of an undisturbed run."""

import pytest

from e2e.helpers import IS_TEST_CLUSTER, cluster_command, policy_hash, python_command, rollcast
from e2e.training import (
    SLOW_ACTORS,
    final_weights,
    node_of,
    prefer_nodes,
    resumed_step,
    speed_up_actors,
    submit_cartpole,
    wait_for_progress,
)

needs_test_cluster = pytest.mark.skipif(
    not IS_TEST_CLUSTER, reason="it cuts off a node, which only the cluster of e2e/run allows"
)

# A ZeroMQ listener names its security mechanism in the greeting that it sends to whoever connects.
PRINT_MECHANISM = """
import json, os, redis, socket, urllib.parse
entry = redis.Redis.from_url(os.environ["ROLLCAST_REGISTRY"]).hvals(os.environ["ROLLCAST_GROUP"] + ":learner")[0]
address = urllib.parse.urlsplit(json.loads(entry)["member"]["address"])
connection = socket.create_connection((address.hostname, address.port))
connection.sendall(b"\\xff" + bytes(8) + b"\\x7f\\x03")
print(connection.recv(64, socket.MSG_WAITALL)[12:32].rstrip(bytes(1)).decode())"""


def wait_for_node(namespace):
    namespace.until(lambda: not namespace.get("nodes", "node2")["spec"].get("taints"), "node 2 to be back")


@needs_test_cluster
def test_pods_redis_the_operator_and_a_node_are_killed(namespace, admin, cartpole, tmp_path):
    submit_cartpole(
        namespace,
        **prefer_nodes(learner="node1", redis="node1", actor="node2"),
        **SLOW_ACTORS,
        **{"spec.encryption": "curve"},
    )
    wait_for_progress(namespace, learner=1, actor=1)
    assert namespace.kubectl("exec", "job-actor-0-1", "--", *python_command(PRINT_MECHANISM)) == "CURVE\n"
    namespace.delete("pods", "job-actor-0-1")
    wait_for_progress(namespace, actor=2)
    namespace.delete("pods", "job-learner-0-1")
    wait_for_progress(namespace, learner=2)
    namespace.kubectl("delete", "pod", "job-redis-1", "--force", "--grace-period=0")
    wait_for_progress(namespace)

    assert {node_of(namespace, pod) for pod in ("job-actor-0-2", "job-actor-1-1")} == {"node2"}
    cluster_command("stop-node", "2")
    try:
        admin.kubectl("delete", "pods", "--all", "--force", "--grace-period=0")
        wait_for_progress(namespace, learner=2, actor=3)
        assert "deletionTimestamp" in namespace.get("pods", "job-actor-0-2")["metadata"]
        assert resumed_step(namespace) > 0
    finally:
        cluster_command("start-node", "2")
    wait_for_node(namespace)
    speed_up_actors(namespace)
    assert final_weights(namespace, tmp_path) == policy_hash(cartpole.folder)


@needs_test_cluster
def test_a_learner_is_cut_off_and_the_job_suspended_deleted_and_continued(namespace, cartpole, tmp_path):
    rarely = {"spec.training.checkpoint.everySeconds": 3600}  # So each checkpoint is one that a fault caused.
    submit_cartpole(namespace, **prefer_nodes(learner="node2", redis="node1", actor="node1"), **SLOW_ACTORS, **rarely)
    wait_for_progress(namespace, learner=1)
    assert node_of(namespace, "job-learner-0-1") == "node2"
    cluster_command("cut-node", "2")  # The old learner runs on, and can still write to the volume.
    try:
        wait_for_progress(namespace, learner=2)
    finally:
        cluster_command("join-node", "2")
    wait_for_node(namespace)  # It takes pods some seconds before it stops evicting them.
    namespace.until(lambda: not namespace.get("pods", "job-learner-0-1"), "the old learner to go")
    reached = wait_for_progress(namespace, learner=2)
    rollcast(namespace, "fetch", "job", "--out", tmp_path / "running")
    assert any((tmp_path / "running/checkpoints").iterdir())

    namespace.change({"suspend": True})
    namespace.wait_pods()
    namespace.change({"suspend": False, "actor": {"replicas": 1}})
    wait_for_progress(namespace, learner=3)
    steps = resumed_step(namespace)
    assert steps >= reached

    storage = namespace.status()["storage"]
    namespace.delete("trainingjobs", "job")
    namespace.wait_pods()
    submit_cartpole(namespace, **{"spec.storage": storage})
    assert final_weights(namespace, tmp_path / "end") == policy_hash(cartpole.folder)
    assert resumed_step(namespace) > steps
