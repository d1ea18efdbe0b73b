"""A job that cannot start says why, leaves what is not its own alone, and starts once it can."""

import pytest

from tests.cluster.client import custom_program_spec
from tests.cluster.namespace import INITIAL_PODS
from tests.cluster.pod_statuses import running, set_pod_status, waiting

pytestmark = pytest.mark.usefixtures("operator")


def test_a_quota_that_admits_half_of_the_pods(namespace):
    namespace.create("resourcequotas", {"metadata": {"name": "tight"}, "spec": {"hard": {"pods": "3"}}})
    namespace.until(lambda: namespace.get("resourcequotas", "tight")["status"].get("used"), "the quota to count")
    namespace.submit(custom_program_spec(actors=4))
    assert "exceeded quota: tight" in namespace.wait_status(phase="Pending", reason="QuotaExceeded")["message"]
    assert {"job-redis-1", "job-learner-0-1"} < namespace.pods().keys()
    assert "QuotaExceeded" in namespace.kubectl("get", "trainingjobs")
    namespace.until(lambda: namespace.events("QuotaExceeded"), "an Event")
    assert "exceeded quota: tight" in namespace.kubectl("describe", "trainingjob/job").partition("Events:")[2]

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


def test_a_warning_about_the_spec_becomes_an_event(namespace):
    training = {"env": {"id": "CartPole-v1"}, "steps": 1, "shards": 1, "algorithm": {"ppo": {}}}
    namespace.submit({"training": training})
    (message,) = namespace.until(lambda: namespace.events("JobWarning"), "an Event")
    assert "some actors will idle" in message
