"""Jobs that share a quota or the nodes wait their turn, and end with the weights of undisturbed runs."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.helpers import CARTPOLE, IDLE, IS_TEST_CLUSTER, policy_hash, rollcast
from e2e.training import SLOW_ACTORS, final_weights, resumed_step, submit_cartpole, wait_for_progress
from rollcast.spec.loader import load_job

SLOT = "example.org/slot"


@pytest.mark.repeat
def test_ten_jobs_and_two_larger_ones_under_a_quota_of_six_pods_succeed_in_order(namespace, tmp_path):
    def tiny(number):
        return ["steps=1024", "evaluation=null", f"seed={number % 3}"]

    namespace.set_quota(pods=6)
    names = [f"job{number:02}" for number in range(12)]
    for number, name in enumerate(names):
        # The last two have cores of four pods, so each fits alone and they do not fit together.
        policy = f"faultTolerance={{minimalPeers: {1 + (number >= 10)}, startupTimeoutSeconds: 120}}"
        namespace.submit(load_job(CARTPOLE, [*tiny(number), policy]).spec.document(), name)
    assert namespace.wait_queued("Turn", names[-1])["reason"] == "Queued"
    for seed in range(3):
        local = ["rollcast", "run", CARTPOLE, "--debug", "--out", tmp_path / str(seed)]
        subprocess.run([*local, *(f"--set={setting}" for setting in tiny(seed))], check=True)
    statuses = [namespace.wait_status(name, phase="Succeeded") for name in names]
    began = [status.get("admissionTime", status["startTime"]) for status in statuses]
    # Two small jobs can be admitted at the same moment, so each is compared with the one after the next.
    assert all(began[number] < began[number + 2] for number in range(10))
    assert statuses[10]["completionTime"] < began[11] and not any(status["restarts"] for status in statuses)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: rollcast(namespace, "fetch", name, "--out", tmp_path / name), names))
    assert [policy_hash(tmp_path / name) for name in names] == [policy_hash(tmp_path / str(n % 3)) for n in range(12)]


@pytest.mark.skipif(not IS_TEST_CLUSTER, reason="it gives a node a resource, which only the cluster of e2e/run allows")
def test_a_job_that_the_scheduler_preempts_loses_actors_and_then_its_core_and_comes_back(namespace, cartpole, tmp_path):
    namespace.patch("nodes", "node1/status", {"status": {"capacity": {SLOT: "4"}}})
    namespace.until(lambda: SLOT in namespace.get("nodes", "node1")["status"]["allocatable"], "the node's slots")
    namespace.create("priorityclasses", {"metadata": {"name": namespace.namespace}, "value": 10})

    def submit_idle(name, slots, **fields):
        learner = {"command": IDLE, "resources": {"limits": {SLOT: slots}}}
        namespace.submit({"learner": learner, "actor": {"replicas": 0}, **fields}, name)

    submit_idle("huge", 5)
    namespace.until(lambda: "can never fit" in namespace.status("huge").get("message", ""), "it to give up its place")
    one = {"limits": {SLOT: 1}}
    submit_cartpole(namespace, **SLOW_ACTORS, **{"actor.replicas": 3, "learner.resources": one, "actor.resources": one})
    namespace.wait_status(phase="Running", readyActors=3)

    submit_idle("first", 2, priorityClassName=namespace.namespace)
    namespace.wait_status("first", phase="Running")
    namespace.wait_status(reason="Running", readyActors=1)
    reached = wait_for_progress(namespace)
    submit_idle("second", 2, priorityClassName=namespace.namespace)
    namespace.wait_status("second", phase="Running")
    assert SLOT in namespace.wait_status(phase="Pending", reason="Queued")["message"]

    namespace.change({"actor": {"command": None}})
    namespace.kubectl("delete", "trainingjobs", "first", "second")
    assert final_weights(namespace, tmp_path) == policy_hash(cartpole.folder)
    assert resumed_step(namespace) >= reached
