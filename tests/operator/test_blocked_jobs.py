"""A job that cannot start says why, leaves what is not its own alone, and starts once it can."""

import pytest

from tests.cluster.client import custom_program_spec
from tests.cluster.namespace import INITIAL_PODS, TRAINING
from tests.cluster.pod_statuses import running, set_pod_status, waiting

pytestmark = pytest.mark.usefixtures("operator")


def test_a_job_whose_core_can_never_fit_its_quota(namespace):
    namespace.set_quota(pods=3)
    namespace.submit(custom_program_spec(actors=4, faultTolerance={"minimalPeers": 4}))
    message = "the job can never fit: its core needs pods=6, the quota tight allows pods=3"
    assert namespace.wait_status(phase="Pending", reason="QuotaExceeded")["message"] == message
    assert namespace.pods() == {}
    assert "QuotaExceeded" in namespace.kubectl("get", "trainingjobs")
    namespace.until(lambda: namespace.events("QuotaExceeded"), "an Event")
    assert message in namespace.kubectl("describe", "trainingjob/job").partition("Events:")[2]

    namespace.submit(custom_program_spec(actors=1), "later")
    namespace.wait_pods(*INITIAL_PODS[:3], name="later")
    namespace.delete("trainingjobs", "later")
    namespace.patch("resourcequotas", "tight", {"spec": {"hard": {"pods": "6"}}})
    namespace.wait_pods(*INITIAL_PODS, "actor-2-1", "actor-3-1")
    assert namespace.wait_status(reason="Starting")["restarts"] == {}


def test_correcting_an_image_replaces_only_the_pods_that_have_not_started(namespace):
    namespace.submit(custom_program_spec(actor={"image": "typo"}))
    namespace.wait_pods(*INITIAL_PODS)
    set_pod_status(namespace, "job-actor-0-1", running())
    set_pod_status(namespace, "job-actor-1-1", waiting("ImagePullBackOff", 'Back-off pulling image "typo"'))
    status = namespace.wait_status(reason="ImagePullFailed")
    assert status["message"] == 'pod job-actor-1-1: Back-off pulling image "typo"'
    namespace.change({"actor": {"image": "right"}})
    pods = namespace.wait_pods(*INITIAL_PODS[:3], "actor-1-2")
    assert pods["job-actor-1-2"]["spec"]["containers"][0]["image"] == "right"


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"nodeSelecter": {"a": "b"}}, "Invalid", 'unknown field "spec.nodeSelecter"'),
        ({"containers": "none"}, "Invalid", "spec.containers"),
        ({"hostNetwork": True}, "Forbidden", "violates PodSecurity"),
    ],
)
def test_a_bad_template_is_named(namespace, spec, reason, words):
    namespace.submit(custom_program_spec(learner={"template": {"spec": spec}}))
    assert words in namespace.wait_status(phase="Pending", reason=reason)["message"]


def test_a_mistake_that_the_schema_cannot_see_fails_the_job_before_any_pod(namespace):
    algorithm = {"ppo": {"learningRate": {"start": 1}}}
    namespace.submit({"training": {"env": {"id": "CartPole-v1"}, "steps": 1, "algorithm": algorithm}})
    status = namespace.wait_status(phase="Failed", reason="InvalidSpec")
    assert status["message"] == "spec.training.algorithm.ppo.learningRate.end: is required"
    assert namespace.pods() == {}


def test_what_the_job_does_not_own_is_never_adopted_or_deleted(namespace):
    namespace.create("services", {"metadata": {"name": "redis"}, "spec": {"ports": [{"port": 6379}]}})
    job = namespace.submit(custom_program_spec(suspend=True))
    context = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    context |= {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"containers": [{"name": "rollcast", "image": "theirs", "securityContext": context}]}
    metadata = {"name": "job-actor-0-1", "labels": {"rollcast.dev/job-uid": job["metadata"]["uid"]}}
    stranger = namespace.create("pods", {"metadata": metadata, "spec": spec})

    namespace.change({"suspend": False})
    assert namespace.wait_status(reason="NameTaken")["message"] == "the Pod job-actor-0-1 exists, and is not this job's"
    pods = namespace.wait_pods("redis-1", "learner-0-1", "actor-1-1")
    assert pods["job-learner-0-1"]["spec"]["enableServiceLinks"] is False
    namespace.change({"suspend": True})
    namespace.wait_pods()
    assert namespace.get("pods", "job-actor-0-1") == stranger
    assert "ownerReferences" not in namespace.get("services", "redis")["metadata"]


def test_a_missing_redis_secret_is_named(namespace):
    namespace.submit(custom_program_spec(redis={"urlSecret": {"name": "mine"}}))
    assert namespace.wait_status(reason="BadRedisSecret")["message"] == "there is no Secret mine with a key url"
    namespace.create("secrets", {"metadata": {"name": "mine"}, "stringData": {"url": "file://hunter2"}})
    namespace.until(lambda: "should look like redis" in namespace.status()["message"], "the second message")
    assert "hunter2" not in namespace.status()["message"]
    assert namespace.pods() == {}


def test_a_missing_config_map_is_named(namespace):
    namespace.submit(custom_program_spec(code={"configMap": "mine"}))
    assert "there is no ConfigMap mine" in namespace.wait_status(reason="MissingConfigMap")["message"]
    namespace.create("configmaps", {"metadata": {"name": "mine"}})
    namespace.wait_pods(*INITIAL_PODS)


def test_a_volume_that_cannot_be_attached_is_named_from_the_pods_events(namespace):
    namespace.submit(TRAINING)
    meta = namespace.wait_pods(*INITIAL_PODS)["job-learner-0-1"]["metadata"]
    subject = {"kind": "Pod", **{field: meta[field] for field in ("name", "namespace", "uid")}}
    for reason, message in (("FailedAttachVolume", "Multi-Attach error for volume"), ("FailedMount", "timed out")):
        event = {"involvedObject": subject, "type": "Warning", "reason": reason, "message": message}
        namespace.create("events", event | {"metadata": {"name": reason.lower()}})
    set_pod_status(namespace, "job-learner-0-1", waiting("ContainerCreating"))
    status = namespace.wait_status(reason="FailedAttachVolume")
    assert status["message"] == "pod job-learner-0-1: Multi-Attach error for volume"


def test_a_warning_about_the_spec_becomes_an_event(namespace):
    training = {"env": {"id": "CartPole-v1"}, "steps": 1, "shards": 1, "algorithm": {"ppo": {}}}
    namespace.submit({"training": training})
    (message,) = namespace.until(lambda: namespace.events("JobWarning"), "an Event")
    assert "some actors will idle" in message
