"""The operator as a Deployment: its Lease, its probes, its rights and its upgrades."""

import json
import shutil
import signal

import pytest

from tests.cluster.client import CHART, Client, custom_program_spec
from tests.cluster.control_plane import Operator
from tests.cluster.namespace import INITIAL_PODS, TRAINING
from tests.cluster.pod_statuses import exited, set_pod_status, waiting
from tests.helpers.sweeps import sweep_document
from tests.helpers.system import wait_until

WRITES = ("create", "update", "patch", "delete")


@pytest.fixture
def start(control_plane, namespace):
    """Starts replicas of a release that watches only the test's namespace."""
    started = []

    def start(count=1, host="127.0.0.1", **values):
        values = {"watchNamespace": namespace.namespace, "crd": {"install": False}, "operator": values}
        control_plane.install(namespace.namespace, values)
        started.extend(Operator(control_plane, namespace.namespace, host) for _ in range(count))
        wait_until(lambda: all(operator.fetch("/readyz")[0] == 200 for operator in started), "probes", timeout=120)
        wait_until(lambda: any(operator.is_leader() for operator in started), "a leader")
        return sorted(started, key=lambda operator: not operator.is_leader())

    yield start
    for operator in started:
        operator.process.kill()


def test_a_standby_takes_over_from_a_frozen_leader_and_the_count_of_restarts_goes_on(start, namespace):
    leader, standby = start(2, leaseSeconds=6)
    assert not standby.is_leader() and standby.metric("rollcast_operator_jobs") is None
    namespace.submit(custom_program_spec(faultTolerance={"maxRejoinTimes": 1}))
    namespace.wait_pods(*INITIAL_PODS)
    set_pod_status(namespace, "job-learner-0-1", exited(1))
    namespace.wait_pods(*INITIAL_PODS, "learner-0-2")

    leader.process.send_signal(signal.SIGSTOP)
    set_pod_status(namespace, "job-learner-0-2", exited(1))
    assert namespace.wait_status(phase="Failed", reason="RestartLimit")["restarts"] == {"job-learner-0": 1}
    assert standby.is_leader()
    leader.process.send_signal(signal.SIGCONT)
    assert leader.process.wait(60) == 1
    assert "could not renew the Lease" in leader.log.read_text()


def test_a_leader_that_is_stopped_hands_the_lease_back(start, namespace):
    (leader,) = start(host="::1", leaseSeconds=600)
    assert leader.stop() == 0
    (lease,) = namespace.find("leases").values()
    assert lease["spec"]["holderIdentity"] == ""


def test_the_probes_fail_while_a_watch_is_dead(start, namespace):
    (operator,) = start(watchTimeoutSeconds=3)
    name = f"rollcast:{namespace.namespace}:{namespace.namespace}"
    change = '[{"op": "replace", "path": "/rules/3/verbs", "value": ["list"]}]'
    namespace.kubectl("patch", "role", name, "--type=json", "-p", change)
    for probe in ("/healthz", "/readyz"):
        wait_until(lambda probe=probe: operator.fetch(probe) == (503, "not watching pods\n"), f"{probe} to fail")


def test_it_uses_every_right_that_it_has_and_writes_nothing_while_nothing_changes(start, control_plane, namespace):
    (operator,) = start(resyncSeconds=1)
    release = namespace.namespace
    elsewhere = Client(control_plane.kubeconfig, "default")
    elsewhere.kubectl("apply", "-f", str(CHART.parents[1] / "examples/cartpole.yaml"))

    def used():
        records = [r for r in control_plane.requests(release) if r["objectRef"]["resource"] != "priorityclasses"]
        return {
            ("/".join(filter(None, (r["objectRef"]["resource"], r["objectRef"].get("subresource")))), r["verb"])
            for r in records
        }

    template = {"spec": {"containers": [{"name": "sidecar", "image": "sidecar"}]}}
    namespace.create("configmaps", {"metadata": {"name": "mine"}})
    fields = {"storage": {"ttlSeconds": 1}, "code": {"configMap": "mine"}, "ttlSecondsAfterFinished": 0}
    namespace.submit(custom_program_spec(learner={"template": template}, **fields))
    namespace.submit(TRAINING | {"storage": {"url": "s3://runs/a"}}, "other")
    namespace.wait_pods(*INITIAL_PODS)
    namespace.wait_pods(*INITIAL_PODS, name="other")
    namespace.delete("trainingjobs", "other")
    set_pod_status(namespace, "job-actor-0-1", waiting("ContainerCreating"))
    namespace.until(lambda: ("events", "list") in used(), "a look at the pod's Events")

    def writes_after(passes):
        goal = operator.metric("rollcast_operator_reconcile_seconds_count") + passes
        wait_until(lambda: operator.metric("rollcast_operator_reconcile_seconds_count") >= goal, "more passes")
        return [
            r for r in control_plane.requests(release) if r["verb"] in WRITES and r["objectRef"]["resource"] != "leases"
        ]

    assert writes_after(2) == writes_after(3)
    set_pod_status(namespace, "job-learner-0-1", exited(0) | {"phase": "Running"})
    namespace.until(lambda: not namespace.find("trainingjobs"), "the job to go")
    assert "status" not in elsewhere.get("trainingjobs", "cartpole")
    elsewhere.delete("trainingjobs", "cartpole")
    namespace.create("trainingsweeps", sweep_document())
    namespace.until(lambda: namespace.find("trainingjobs"), "a trial")
    namespace.patch("trainingsweeps", "sweep", {"spec": {"suspend": True}})
    namespace.wait_status("sweep-0-1", phase="Suspended")

    namespace.until(lambda: ("persistentvolumeclaims", "delete") in used(), "the claim's time to live")

    # test_kueue.py needs each of the rights on Workloads.
    rules = [rule for role in namespace.find("roles").values() for rule in role["rules"] if "kueue" not in str(rule)]
    assert used() == {(resource, verb) for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}
    assert operator.metric("rollcast_operator_reconcile_errors_total") == 0


def test_the_operators_own_pod_is_restricted(control_plane, namespace):
    (deployment,) = Client(control_plane.kubeconfig, "rollcast").find("deployments").values()
    spec = deployment["spec"]["template"]["spec"] | {"serviceAccountName": "default", "serviceAccount": "default"}
    created = namespace.create("pods", {"metadata": {"name": "operator"}, "spec": spec}, dry_run=True)
    assert created["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_an_upgrade_updates_the_crd_and_an_uninstall_deletes_no_job(control_plane, namespace, tmp_path):
    namespace.submit(custom_program_spec())
    values = control_plane.admin.helm("get", "values", "rollcast", "-n", "rollcast", "-o", "json")
    newer = shutil.copytree(CHART, tmp_path / "rollcast")
    crd = newer / "files/crd.yaml"
    crd.write_text(crd.read_text().replace("- tj\n", "- tj\n    - rc\n"))
    try:
        control_plane.admin.helm("upgrade", "rollcast", str(newer), "-n", "rollcast", "--reuse-values")
        assert '"rc"' in control_plane.admin.kubectl("get", "crd/trainingjobs.rollcast.dev", "-o", "json")
        control_plane.admin.helm("uninstall", "rollcast", "-n", "rollcast")
        assert Client(control_plane.kubeconfig, "rollcast").find("deployments") == {}
        assert "deletionTimestamp" not in control_plane.admin.kubectl(
            "get", "crd/trainingjobs.rollcast.dev", "-o", "json"
        )
        assert list(namespace.find("trainingjobs")) == ["job"]
    finally:
        control_plane.install("rollcast", json.loads(values))
