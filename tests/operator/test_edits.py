"""Edits to a job that exists, and what becomes of its claim."""

import pytest

from tests.cluster.client import CHART, Client
from tests.cluster.namespace import INITIAL_PODS, TRAINING
from tests.cluster.pod_statuses import exited, running, set_pod_status

pytestmark = pytest.mark.usefixtures("operator")


def start(namespace, **fields):
    namespace.submit(TRAINING | fields)
    for name in namespace.wait_pods(*INITIAL_PODS):
        set_pod_status(namespace, name, running())
    return namespace.wait_status(readyActors=2)["storage"]["claimName"]


def test_an_edit_that_has_not_reached_the_pods_shows_in_a_condition(namespace):
    start(namespace)
    namespace.change({"faultTolerance": {"maxRejoinTimes": 9}, "actor": {"replicas": 1}})
    assert namespace.condition("UpToDate")["status"] == "True"
    namespace.change({"training": {"checkpoint": {"keep": 9}}, "actor": {"image": "new"}})
    condition = namespace.condition("UpToDate")
    assert condition["status"] == "False" and "job-actor-0-1, job-learner-0-1." in condition["message"]
    namespace.kubectl("delete", "pod", "job-actor-0-1", "job-learner-0-1")
    namespace.kubectl("wait", "--for=condition=UpToDate", "--timeout=60s", "tj/job")


def test_more_steps_restart_the_learner_once_it_has_saved_and_its_old_goal_ends_nothing(namespace):
    start(namespace, learner={"template": {"spec": {"nodeName": "slow"}}}, faultTolerance={"enableRejoin": False})
    namespace.change({"training": {"steps": 5000}})
    namespace.until(lambda: "deletionTimestamp" in namespace.pods()["job-learner-0-1"]["metadata"], "it to be stopped")
    assert len(namespace.pods()) == 4
    set_pod_status(namespace, "job-learner-0-1", exited(0))
    learner = namespace.until(lambda: namespace.get("pods", "job-learner-0-2"), "the next learner")
    assert '"steps": 5000' in learner["metadata"]["annotations"]["rollcast.dev/job-file"]
    assert (namespace.status()["phase"], namespace.status()["restarts"]) == ("Pending", {})


def test_the_claim_follows_a_corrected_image_and_delete_with_job(namespace):
    name = start(namespace, image="typo")
    namespace.change({"image": "right", "storage": {"deleteWithJob": True}})
    meta = namespace.get("persistentvolumeclaims", name)["metadata"]
    assert '"image": "right"' in meta["annotations"]["rollcast.dev/reader-pod"] and meta["ownerReferences"]
    namespace.change({"storage": {"deleteWithJob": False}})
    assert "ownerReferences" not in namespace.get("persistentvolumeclaims", name)["metadata"]


def test_the_pod_that_is_kept_for_its_log_does_not_hold_up_the_deletion_of_the_claim(namespace):
    name = start(namespace, learner={"template": {"spec": {"nodeName": "node"}}})
    set_pod_status(namespace, "job-learner-0-1", exited(0))
    namespace.wait_pods("learner-0-1")
    namespace.kubectl("delete", "pvc", name, "--timeout=60s")


def test_a_claims_time_to_live_begins_when_its_last_job_has_ended_or_gone(namespace):
    name = start(namespace, storage={"ttlSeconds": 3600})
    set_pod_status(namespace, "job-learner-0-1", exited(0))

    def is_counting():
        return "rollcast.dev/unused-since" in namespace.get("persistentvolumeclaims", name)["metadata"]["annotations"]

    namespace.until(is_counting, "the time to live to begin")
    namespace.submit(TRAINING | {"storage": {"claimName": name}, "suspend": True}, "sequel")
    namespace.until(lambda: not is_counting(), "the time to live to stop")
    namespace.change({"storage": {"ttlSeconds": 0}})
    namespace.delete("trainingjobs", "job")
    namespace.wait_pods()
    assert "deletionTimestamp" not in namespace.get("persistentvolumeclaims", name)["metadata"]
    namespace.delete("trainingjobs", "sequel")
    namespace.until(lambda: not namespace.find("persistentvolumeclaims"), "the claim to go")


def test_a_release_is_upgraded_with_its_values_after_limits_were_set_to_null(control_plane):
    nulls = [
        "operator.resources.limits",
        "jobDefaults.redis.resources.limits.memory",
        "jobDefaults.podSecurityContext.runAsUser",
    ]
    release = "nulls", str(CHART), "-n", "nulls"
    values = {"watchNamespace": "nulls", "crd": {"install": False}}
    control_plane.admin.helm(
        "install", *release, "--create-namespace", *(f"--set={n}=null" for n in nulls), values=values
    )
    before = control_plane.account_of("nulls")[1]
    control_plane.admin.helm("upgrade", *release, "--reuse-values")
    control_plane.admin.helm("upgrade", *release, "--reuse-values", "--set=operator.replicas=1")
    [deployment] = Client(control_plane.kubeconfig, "nulls").find("deployments").values()
    assert "limits" not in deployment["spec"]["template"]["spec"]["containers"][0]["resources"]
    assert control_plane.account_of("nulls")[1] == before and "256Mi" not in before and "runAsUser" not in before
