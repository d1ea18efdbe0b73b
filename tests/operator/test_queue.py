"""The queue, with the operator, a real API server and its real quotas."""

from contextlib import suppress

import pytest

from tests.cluster.client import RefusedError, custom_program_spec
from tests.cluster.namespace import INITIAL_PODS, TRAINING
from tests.cluster.pod_statuses import exited, running, set_pod_status, unschedulable

pytestmark = pytest.mark.usefixtures("operator")

CORE = INITIAL_PODS[:3]


def run(namespace, *suffixes, name="job"):
    for pod in namespace.wait_pods(*suffixes, name=name):
        set_pod_status(namespace, pod, running())
    namespace.wait_status(name, phase="Running")


def test_a_more_urgent_job_takes_spare_actors_and_then_the_core(namespace, operator):
    namespace.create("priorityclasses", {"metadata": {"name": namespace.namespace}, "value": 10})
    urgent = custom_program_spec(1, priorityClassName=namespace.namespace)
    namespace.set_quota(pods=6)
    namespace.submit(custom_program_spec(actors=9))
    run(namespace, *INITIAL_PODS, "actor-2-1", "actor-3-1")
    assert namespace.status()["queue"]["withheld"] == 5

    namespace.submit(urgent, "first")
    namespace.wait_pods(*CORE, name="first")
    assert namespace.wait_pods(*CORE) and namespace.status()["phase"] == "Running"
    namespace.submit(urgent, "second")
    namespace.wait_pods(*CORE, name="second")
    status = namespace.wait_queued("Quota")
    assert (status["phase"], status["reason"], namespace.pods()) == ("Pending", "Queued", {})
    assert "the more urgent job second needs its quota" in namespace.events("Queued")
    assert operator.metric("rollcast_operator_job_queued", job_namespace=namespace.namespace, cause="Quota") == 1

    set_pod_status(namespace, "first-learner-0-1", exited(0))
    run(namespace, "redis-1", "learner-0-2", "actor-0-2")
    assert namespace.status()["restarts"] == {}


def test_the_defaults_of_a_limit_range_count_and_nothing_is_created_for_a_job_that_waits(namespace):
    limits = [{"type": "Container", "default": {"cpu": "1"}}]
    namespace.create("limitranges", {"metadata": {"name": "defaults"}, "spec": {"limits": limits}})
    namespace.set_quota(**{"limits.cpu": "5"})
    namespace.submit(custom_program_spec(1), "first")
    namespace.submit(custom_program_spec(1, storage={}, faultTolerance={"startupTimeoutSeconds": 0.001}), "second")
    assert (
        "needs limits.cpu=3, the quota tight allows limits.cpu=5" in namespace.wait_queued("Quota", "second")["message"]
    )
    namespace.wait_pods(*CORE, name="first")
    assert (namespace.pods("second"), namespace.find("persistentvolumeclaims")) == ({}, {})
    assert namespace.change({"actor": {"replicas": 2}}, "second")["reason"] == "Queued"


def test_an_autoscaled_job_asks_for_its_whole_core_from_the_start(namespace):
    namespace.set_quota(pods=5)
    namespace.submit(TRAINING | {"actor": {"autoscale": {"min": 4, "max": 4}}, "faultTolerance": {"minimalPeers": 4}})
    assert "its core needs pods=6" in namespace.wait_queued("NeverFits")["message"]
    assert namespace.find("persistentvolumeclaims") == {}


def test_a_job_that_waits_for_a_quota_on_claims_holds_up_no_other_and_then_takes_its_turn(namespace):
    namespace.set_quota(pods=3, persistentvolumeclaims=0)
    namespace.submit(custom_program_spec(1, storage={}))
    assert "persistentvolumeclaims" in namespace.wait_queued("Quota")["message"]
    namespace.submit(custom_program_spec(1), "later")
    namespace.wait_pods(*CORE, name="later")
    namespace.patch("resourcequotas", "tight", {"spec": {"hard": {"persistentvolumeclaims": 1, "pods": 4}}})
    namespace.until(lambda: "other jobs use too much" in namespace.status()["message"], "a wait for its turn")
    assert namespace.pods() == {}
    namespace.delete("trainingjobs", "later")
    namespace.until(lambda: len(namespace.pods()) == 3, "its core")


def test_a_running_job_that_loses_its_capacity_frees_its_pods_and_comes_back(namespace):
    namespace.submit(custom_program_spec(1))
    run(namespace, *CORE)
    namespace.delete("pods", "job-actor-0-1")
    namespace.wait_pods(*CORE[:2], "actor-0-2")
    set_pod_status(namespace, "job-actor-0-2", unschedulable())
    assert "Insufficient cpu" in namespace.wait_status(phase="Pending", reason="Queued")["message"]
    namespace.until(lambda: not namespace.get("pods", "job-learner-0-1"), "the learner to be stopped")
    set_pod_status(namespace, "job-actor-0-2", running() | {"conditions": None})

    def has_restarted():
        for name, pod in namespace.pods().items():
            if pod["status"]["phase"] == "Pending":
                with suppress(RefusedError):
                    set_pod_status(namespace, name, running())
        return namespace.status()["reason"] == "Running"

    namespace.until(has_restarted, "the job to run again")
    assert (namespace.status()["restarts"], "shortage" in namespace.status()["queue"]) == ({}, False)
