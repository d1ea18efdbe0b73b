"""What only a kubelet and a scheduler can show about a job's pods."""

import json

from e2e.helpers import IDLE, image, python_command, rollcast

NO_ACTORS = {"actor": {"replicas": 0}}

DESCRIBE_POD = """
import json, os, shutil, sys
print(json.dumps({
    "argument": sys.argv[1],
    "environment": dict(os.environ),
    "user": os.getuid(),
    "token": os.path.exists("/var/run/secrets/kubernetes.io"),
    "shm": shutil.disk_usage("/dev/shm").total,
    "job": json.load(open(os.environ["ROLLCAST_JOB_FILE"]))["spec"]["learner"]["env"],
}))"""


def test_what_a_program_finds_in_its_pod(namespace):
    text = "$(COMPONENT_NAME) $$ ${HOME} `id`; '\"\n{{ é }}"
    namespace.create("services", {"metadata": {"name": "redis"}, "spec": {"ports": [{"port": 6379}]}})
    training = {"env": {"id": "CartPole-v1"}, "steps": 1, "threads": 3, "algorithm": {"ppo": {}}}
    learner = {"command": python_command(DESCRIBE_POD, text), "env": [{"name": "TEXT", "value": text}]}
    namespace.submit({"training": training, "learner": learner, "actor": {"replicas": 1, "command": IDLE}})
    namespace.wait_status(phase="Succeeded")
    found = json.loads(rollcast(namespace, "logs", "job"))
    assert found["argument"] == found["environment"]["TEXT"] == found["job"][0]["value"] == text
    assert found["environment"]["COMPONENT_NAME"] == "job-learner-0"
    assert found["environment"]["OMP_NUM_THREADS"] == "3"
    assert "REDIS_PORT" not in found["environment"]
    assert found["user"] != 0 and not found["token"] and found["shm"] > 2**30


def test_a_sidecar_listed_first_outlives_the_learner(namespace):
    containers = [{"name": "sidecar", "image": image("runtime"), "command": IDLE}, {"name": "rollcast"}]
    learner = {"command": python_command("print('done')"), "template": {"spec": {"containers": containers}}}
    namespace.submit({"learner": learner} | NO_ACTORS)
    namespace.wait_status(phase="Succeeded")

    def states():
        return [list(c["state"]) for c in namespace.get("pods", "job-learner-0-1")["status"]["containerStatuses"]]

    namespace.until(lambda: states() == [["terminated"], ["terminated"]], "the sidecar to be stopped")
    assert rollcast(namespace, "logs", "job") == "done\n"


def test_a_job_that_cannot_start_says_why(namespace):
    cases = {
        "ImagePullFailed": ({"image": "localhost/no-such-image:1"}, {}, "no-such-image"),
        "Queued": ({"resources": {"limits": {"example.org/gpu": 1}}}, {}, "Insufficient example.org/gpu"),
        "UnboundClaim": ({}, {"storage": {"storageClassName": "no-such-class"}}, "unbound"),
    }
    for reason, (learner, more, _) in cases.items():
        namespace.submit({"learner": {"command": IDLE} | learner} | NO_ACTORS | more, reason.lower())
    for reason, (_, _, words) in cases.items():
        name = reason.lower()
        namespace.wait_status(name, phase="Pending", reason=reason)
        namespace.until(lambda name=name, words=words: words in namespace.status(name)["message"], words)
        assert reason in namespace.kubectl("get", "trainingjob", name)
        assert words in " ".join(namespace.kubectl("describe", "trainingjob", name).split())


LISTENER = """
from rollcast import Proxy
with Proxy() as proxy:
    for message in proxy.receive():
        print("got", message.tag, "with peers", proxy.get_peers())"""

MEMBER = """
import time
from rollcast import Proxy, SessionType
with Proxy() as proxy:
    while True:
        proxy.ibroadcast("own", SessionType.NOTIFICATION)
        time.sleep(0.2)"""

# It shares the other job's Redis and uses its group, but has its own token.
NEIGHBOUR = """
import os, re, sys, threading, redis, zmq
from zmq.utils.monitor import recv_monitor_message
from rollcast import Proxy, SessionType
group = os.environ["ROLLCAST_GROUP"] = sys.argv[1]
def join():
    Proxy(group, "actor", {"learner": 1}).ibroadcast("foreign", SessionType.NOTIFICATION)
    print("joined")
registry = redis.Redis.from_url(os.environ["ROLLCAST_REGISTRY"])
address = re.search(rb"tcp://[^\\"]+", registry.hget(f"{group}:learner", "job-learner-0"))[0].decode()
threading.Thread(target=join, daemon=True).start()
while not registry.hexists(f"{group}:actor", os.environ["COMPONENT_NAME"]):
    pass
socket = zmq.Context().socket(zmq.DEALER)
socket.ipv6 = True
socket.plain_username, socket.plain_password = b"rollcast", os.environ["ROLLCAST_TOKEN"].encode()
monitor = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_AUTH)
socket.connect(address)
print(recv_monitor_message(monitor)["event"].name)
threading.Event().wait()"""


def test_a_pod_of_another_job_can_neither_join_nor_deliver(namespace):
    job = namespace.submit(
        {"learner": {"command": python_command(LISTENER)}, "actor": {"command": python_command(MEMBER), "replicas": 1}}
    )
    group = f"job-{job['metadata']['uid'][:8]}"
    namespace.wait_status(phase="Running")
    namespace.until(lambda: "got own" in rollcast(namespace, "logs", "job"), "the job's own messages")
    # Where NetworkPolicies are enforced, that of the job would stop the neighbour before the token does.
    everything = {"podSelector": {}, "ingress": [{}]}
    namespace.create("networkpolicies", {"metadata": {"name": "open"}, "spec": everything})
    shared = {"urlSecret": {"name": group, "key": "redis-url"}}
    namespace.submit({"learner": {"command": python_command(NEIGHBOUR, group)}, "redis": shared} | NO_ACTORS, "other")
    namespace.wait_status("other", phase="Running")
    namespace.until(lambda: "HANDSHAKE" in rollcast(namespace, "logs", "other"), "the neighbour's attempt")

    heard = rollcast(namespace, "logs", "job").count("got")
    namespace.until(lambda: rollcast(namespace, "logs", "job").count("got") > heard + 15, "a few heartbeats")
    lines = {line for line in rollcast(namespace, "logs", "job").splitlines() if line.startswith("got")}
    assert lines == {"got own with peers ['job-actor-0']"}
    neighbour = rollcast(namespace, "logs", "other")
    assert "HANDSHAKE_FAILED_AUTH" in neighbour and "joined\n" not in neighbour
