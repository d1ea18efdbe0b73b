"""The operator's side of Kueue's protocol. These tests play Kueue's part against a real API server."""

import json

import pytest

from tests.cluster.client import custom_program_spec
from tests.cluster.namespace import INITIAL_PODS
from tests.cluster.pod_statuses import exited, running, set_pod_status

pytestmark = pytest.mark.usefixtures("operator")

QUEUE = {"kueue.x-k8s.io/queue-name": "research"}
CORE = INITIAL_PODS[:3]
SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}


def definition(kind, scope):
    """A stand-in for one of Kueue's CRDs, which takes any fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1beta2", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.kueue.x-k8s.io"},
        "spec": {"group": "kueue.x-k8s.io", "scope": scope, "names": names, "versions": [version]},
    }


@pytest.fixture(scope="module", autouse=True)
def kueue(control_plane, operator):
    """It is installed after the operator has started."""
    admin = control_plane.admin
    for kind, scope in (("Workload", "Namespaced"), ("ResourceFlavor", "Cluster")):
        admin.kubectl("create", "-f", "-", stdin=json.dumps(definition(kind, scope)))
    admin.kubectl("wait", "--for=condition=Established", "crd", "--all")
    flavor = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": {"name": "spot"}}
    admin.create("resourceflavors", flavor | {"spec": {"nodeLabels": {"pool": "spot"}, "tolerations": [SPOT]}})


def workload(namespace, part):
    return next((one for name, one in namespace.find("workloads").items() if name.endswith(f"-{part}")), None)


def conditions(namespace, part):
    return {one["type"]: one["status"] for one in workload(namespace, part).get("status", {}).get("conditions", ())}


def set_conditions(namespace, part, reason, status=None, **values):
    found = namespace.until(lambda: workload(namespace, part), f"the Workload {part}")
    kept = [one for one in found.get("status", {}).get("conditions", ()) if one["type"] not in values]
    common = {"reason": reason, "message": reason.lower(), "lastTransitionTime": "2026-01-01T00:00:00Z"}
    new = [{"type": kind, "status": str(value), **common} for kind, value in values.items()]
    namespace.patch(
        "workloads", f"{found['metadata']['name']}/status", {"status": {"conditions": kept + new, **(status or {})}}
    )


def admit(namespace, part):
    pod_sets = namespace.until(lambda: workload(namespace, part), f"the Workload {part}")["spec"]["podSets"]
    assignments = [{"name": one["name"], "flavors": {"cpu": "spot"}} for one in pod_sets]
    status = {"admission": {"clusterQueue": "all", "podSetAssignments": assignments}}
    set_conditions(namespace, part, "Admitted", status, QuotaReserved=True, Admitted=True, Evicted=False)


def test_a_job_is_admitted_loses_an_actor_and_then_its_core_and_finishes(namespace):
    namespace.submit(custom_program_spec(actors=2), labels=QUEUE)
    assert namespace.wait_queued("Kueue")["reason"] == "Queued"
    core = namespace.until(lambda: workload(namespace, "core"), "a Workload")
    assert {one["name"]: one["count"] for one in core["spec"]["podSets"]} == {"redis": 1, "learner": 1, "actor": 1}
    assert (core["spec"]["queueName"], namespace.pods(), workload(namespace, "actor-1")) == ("research", {}, None)
    set_conditions(namespace, "core", "Insufficient", QuotaReserved=False)
    namespace.until(lambda: namespace.status()["message"].endswith("research: insufficient"), "Kueue's message")
    checks = [{"name": "budget", "state": "Ready"}, {"name": "nodes", "state": "Pending", "message": "provisioning"}]
    set_conditions(namespace, "core", "QuotaReserved", {"admissionChecks": checks}, QuotaReserved=True)
    namespace.until(lambda: namespace.status()["message"].endswith("admission check nodes: provisioning"), "the check")

    admit(namespace, "core")
    namespace.wait_pods(*CORE)
    admit(namespace, "actor-1")
    assert workload(namespace, "actor-1")["spec"]["priority"] < -(10**9) < core["spec"]["priority"]
    for name, pod in namespace.wait_pods(*INITIAL_PODS).items():
        assert pod["spec"]["nodeSelector"] == {"pool": "spot"} and SPOT in pod["spec"]["tolerations"]
        set_pod_status(namespace, name, running())
    for part in ("core", "actor-1"):
        namespace.until(lambda part=part: conditions(namespace, part).get("PodsReady") == "True", "PodsReady")

    requeued = {"QuotaReserved": "False", "Admitted": "False", "Requeued": "True"}.items()
    set_conditions(namespace, "actor-1", "Preempted", Evicted=True)
    namespace.until(lambda: requeued <= conditions(namespace, "actor-1").items(), "the actor to be requeued")
    assert len(namespace.pods()) == 3 and namespace.status()["phase"] == "Running"
    set_conditions(namespace, "core", "Preempted", Evicted=True)
    namespace.until(lambda: requeued <= conditions(namespace, "core").items(), "the core to be requeued")
    assert (namespace.pods(), "admission" in workload(namespace, "core")["status"]) == ({}, False)
    assert namespace.wait_status(phase="Pending", reason="Queued")["restarts"] == {}

    admit(namespace, "core")
    namespace.wait_pods("redis-1", "learner-0-2", "actor-0-2")
    set_pod_status(namespace, "job-learner-0-2", exited(0))
    namespace.until(lambda: conditions(namespace, "core").get("Finished") == "True", "the Workload to finish")
    namespace.until(lambda: len(namespace.find("workloads")) == 1, "the actor's Workload to go")


def test_other_resources_need_a_new_workload_and_suspending_or_leaving_the_queue_frees_it(namespace):
    namespace.submit(custom_program_spec(actors=1), labels=QUEUE)
    admit(namespace, "core")
    namespace.wait_pods(*CORE)
    namespace.change({"learner": {"resources": {"requests": {"cpu": "7"}}}})
    namespace.until(lambda: '"cpu": "7"' in json.dumps(workload(namespace, "core")), "a new Workload")
    assert (namespace.pods(), conditions(namespace, "core")) == ({}, {})
    namespace.change({"suspend": True})
    namespace.until(lambda: not namespace.find("workloads"), "the Workload to go")
    namespace.change({"suspend": False})
    namespace.until(lambda: workload(namespace, "core"), "a Workload")
    namespace.patch("trainingjobs", "job", {"metadata": {"labels": None}})
    namespace.until(lambda: len(namespace.pods()) == 3 and not namespace.find("workloads"), "pods without Kueue")
