"""A job's life, with the operator and a real API server."""

import pytest

from rollcast.lifecycle.reports import Report, encode_report
from tests.cluster.client import RefusedError, custom_program_spec
from tests.cluster.namespace import INITIAL_PODS, TRAINING
from tests.cluster.pod_statuses import container, exited, running, set_pod_status

pytestmark = pytest.mark.usefixtures("operator")


def start(namespace, spec=None):
    namespace.submit(spec or custom_program_spec())
    pods = namespace.wait_pods(*INITIAL_PODS)
    for name in pods:
        set_pod_status(namespace, name, running())
    namespace.wait_status(readyActors=2)
    return pods


def uids(pods):
    return {name: pod["metadata"]["uid"] for name, pod in pods.items()}


def test_a_job_runs_to_success_and_never_again(namespace):
    start(namespace)
    assert namespace.kubectl("get", "trainingjobs").split()[:13] == [
        *("NAME", "PHASE", "REASON", "ACTORS", "READY", "STEPS", "RETURN", "AGE"),
        *("job", "Running", "Running", "2", "2"),
    ]
    set_pod_status(namespace, "job-learner-0-1", exited(0, encode_report(Report(incarnation=1, steps=512)).decode()))
    namespace.kubectl("wait", "--for=condition=Succeeded", "--timeout=60s", "trainingjob/job")
    assert namespace.status()["progress"]["steps"] == 512
    namespace.wait_pods("learner-0-1")
    assert namespace.until(lambda: namespace.events("Completed"), "an Event") == ["job-learner-0 finished"]

    namespace.delete("pods", "job-learner-0-1")
    status = namespace.change({"actor": {"replicas": 3}})
    assert status["phase"] == "Succeeded"
    assert {condition["observedGeneration"] for condition in status["conditions"]} == {2}
    assert namespace.pods() == {}


def test_deleting_a_job_removes_all_but_its_claim_and_its_name_starts_afresh(namespace, operator):
    start(namespace, TRAINING)
    first = namespace.status()["storage"]
    job = namespace.get("trainingjobs", "job")
    assert "finalizers" not in job["metadata"] and "annotations" not in job["metadata"]
    assert operator.metric("rollcast_operator_job_info", job_namespace=namespace.namespace) == 1
    assert operator.metric("rollcast_operator_jobs", phase="Pending") == 1

    namespace.delete("trainingjobs", "job")
    for kind in ("pods", "secrets", "services", "networkpolicies"):
        namespace.until(lambda kind=kind: not namespace.find(kind), f"no {kind}")
    namespace.until(lambda: namespace.namespace not in operator.fetch("/metrics")[1], "its series to go")
    assert list(namespace.find("persistentvolumeclaims")) == [first["claimName"]]

    start(namespace, TRAINING | {"storage": {"claimName": first["claimName"]}})
    second = namespace.status()["storage"]
    assert second["claimName"] == first["claimName"] and second["folder"] != first["folder"]


def test_a_claim_goes_with_its_job_if_asked(namespace):
    start(namespace, TRAINING | {"storage": {"deleteWithJob": True, "size": "3Gi", "storageClassName": "fast"}})
    (claim,) = namespace.find("persistentvolumeclaims").values()
    assert (claim["spec"]["resources"]["requests"], claim["spec"]["storageClassName"]) == ({"storage": "3Gi"}, "fast")
    namespace.delete("trainingjobs", "job")
    namespace.until(lambda: not namespace.find("persistentvolumeclaims"), "the claim to go")


def test_a_job_waits_for_the_one_that_has_its_folder(namespace):
    start(namespace, TRAINING)
    namespace.submit(TRAINING | {"storage": namespace.status()["storage"]}, "a-sequel")
    assert "the job job has the folder" in namespace.wait_status("a-sequel", reason="FolderInUse")["message"]
    assert namespace.pods("a-sequel") == {}
    set_pod_status(namespace, "job-learner-0-1", exited(64))
    namespace.wait_pods(*INITIAL_PODS, name="a-sequel")


def test_kubectl_scale_touches_only_actors(namespace):
    before = uids(start(namespace))
    namespace.kubectl("scale", "trainingjob/job", "--replicas=3")
    assert before.items() < uids(namespace.wait_pods(*INITIAL_PODS, "actor-2-1")).items()
    path = f"/apis/rollcast.dev/v1alpha1/namespaces/{namespace.namespace}/trainingjobs/job/scale"
    selector = namespace.wait_status(actors=3)["selector"]
    assert f'"status":{{"replicas":3,"selector":"{selector}"}}' in namespace.kubectl("get", "--raw", path)
    assert list(namespace.find("pods", selector)) == ["job-actor-0-1", "job-actor-1-1", "job-actor-2-1"]

    namespace.kubectl("scale", "trainingjob/job", "--replicas=1")
    assert uids(namespace.wait_pods(*INITIAL_PODS[:3])).items() < before.items()
    assert namespace.status()["restarts"] == {}


def test_scaling_below_the_minimal_peers_is_refused(namespace):
    namespace.submit(custom_program_spec(faultTolerance={"minimalPeers": 2}))
    with pytest.raises(RefusedError, match=r"is above spec\.actor\.replicas"):
        namespace.kubectl("scale", "trainingjob/job", "--replicas=1")


def test_suspending_frees_every_pod_and_resuming_counts_no_restart(namespace):
    start(namespace)
    assert namespace.change({"suspend": True})["phase"] == "Suspended"
    namespace.wait_pods()
    assert namespace.change({"suspend": False})["restarts"] == {}
    namespace.wait_pods("redis-1", "learner-0-2", "actor-0-2", "actor-1-2")


def test_a_job_fails_at_its_deadline_and_is_deleted_after_its_time_to_live(namespace):
    namespace.submit(custom_program_spec(activeDeadlineSeconds=1))
    namespace.wait_status(phase="Failed", reason="DeadlineExceeded")
    namespace.wait_pods()
    namespace.patch("trainingjobs", "job", {"spec": {"ttlSecondsAfterFinished": 1}})
    namespace.until(lambda: not namespace.find("trainingjobs"), "the job to go")


def test_a_failed_job_keeps_the_failed_pod_until_the_policy_says_all(namespace):
    start(namespace)
    set_pod_status(namespace, "job-actor-1-1", exited(65, "Traceback\nValueError: no good"))
    status = namespace.wait_status(phase="Failed", reason="KillAll")
    assert status["message"] == "job-actor-1 exited with code 65: Traceback\nValueError: no good"
    namespace.wait_pods("actor-1-1")
    namespace.change({"cleanPodPolicy": "All"})
    namespace.wait_pods()


def test_a_pod_that_ran_out_of_memory_is_restarted_and_counted(namespace, operator):
    start(namespace)
    set_pod_status(namespace, "job-actor-0-1", exited(137, reason="OOMKilled"))
    namespace.wait_pods(*INITIAL_PODS, "actor-0-2")
    assert namespace.status()["restarts"] == {"job-actor-0": 1}
    assert namespace.until(lambda: namespace.events("ComponentFailed"), "an Event") == ["job-actor-0 ran out of memory"]
    job_labels = {"job_namespace": namespace.namespace, "role": "actor"}
    assert operator.metric("rollcast_operator_restarts_total", **job_labels) == 1
    assert operator.metric("rollcast_operator_restarts_total", **job_labels, cause="out_of_memory") == 1


def test_evicted_pods_are_replaced_and_count_no_restart(namespace):
    start(namespace, custom_program_spec(faultTolerance={"maxRejoinTimes": 0}))
    evicted = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}
    set_pod_status(namespace, "job-actor-0-1", evicted | {"containerStatuses": None})
    set_pod_status(namespace, "job-learner-0-1", exited(65) | evicted)
    set_pod_status(namespace, "job-redis-1", exited(137) | evicted)
    namespace.wait_pods("redis-2", "learner-0-2", "actor-0-2", "actor-1-1")
    status = namespace.status()
    assert (status["phase"], status["restarts"]) == ("Running", {})


def test_a_sidecar_that_runs_on_does_not_hold_up_success_and_is_stopped(namespace):
    template = {"spec": {"containers": [{"name": "proxy", "image": "proxy"}, {"name": "rollcast"}]}}
    start(namespace, custom_program_spec(learner={"template": template}))
    containers = [container("proxy", running={}), *exited(0)["containerStatuses"]]
    set_pod_status(namespace, "job-learner-0-1", {"containerStatuses": containers})
    namespace.wait_status(phase="Succeeded")
    namespace.until(lambda: namespace.get("pods", "job-learner-0-1")["spec"].get("activeDeadlineSeconds"), "a deadline")


def test_a_pod_that_stays_terminating_is_replaced(namespace):
    start(namespace, custom_program_spec(learner={"template": {"spec": {"nodeName": "dead"}}}))
    namespace.delete("pods", "job-learner-0-1")
    pods = namespace.wait_pods(*INITIAL_PODS, "learner-0-2")
    assert "deletionTimestamp" in pods["job-learner-0-1"]["metadata"]

    set_pod_status(namespace, "job-learner-0-1", exited(65))
    status = namespace.change({"actor": {"replicas": 1}})
    assert (status["phase"], status["restarts"]) == ("Running", {})
