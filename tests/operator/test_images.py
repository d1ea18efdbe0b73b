"""A job keeps the default image that it started with, whatever the chart says later."""

import json
from pathlib import Path

import pytest

from rollcast.lifecycle.status import seconds_of
from rollcast.spec.cluster_status import ClusterStatus
from rollcast_operator.manifests.layers import main_container
from rollcast_operator.manifests.pods import component_pod, redis_pod
from rollcast_operator.observe import observe
from rollcast_operator.plan import plan
from tests.cluster.pod_statuses import exited, running, waiting
from tests.operator.builders import CREATED, TRAINING, settings, stored_job

# The status and pods that release 0.1.0's operator made for this spec. It is never regenerated.
STARTED_BY_0_1_0 = Path(__file__).with_name("job-started-by-0.1.0.json")
OLD, NEW = "localhost/rollcast-runtime:0.1.0", "example.org/runtime:new"


class FakeCluster:
    """One job and its pods, under an operator whose chart has `NEW` as its default image."""

    def __init__(self, spec, status=None, pods=()):
        self.spec, self.status = spec, ClusterStatus.model_validate(status or {})
        self.pods = {pod["metadata"]["name"]: pod for pod in pods}
        self.defaults = {"image": NEW, "redis": {"image": "redis:new"}}
        self.warnings = []

    def reconcile(self, **changes):
        """Edits the spec and makes one pass. Returns the image of each pod that the pass created."""
        self.spec = self.spec | changes
        chart, pods = settings(jobDefaults=self.defaults), [observe(pod) for pod in self.pods.values()]
        planned = plan(stored_job(self.spec, self.status), pods, seconds_of(CREATED) + 10, chart)
        self.status = planned.status
        self.warnings += planned.warnings
        created = [redis_pod(planned.job, planned.start_redis, chart)] if planned.start_redis else []
        created += [component_pod(planned.job, component, number, chart) for component, number in planned.start]
        for pod in planned.delete:
            del self.pods[pod.name]
        for pod in created:
            pod["metadata"] |= {"uid": "1", "creationTimestamp": CREATED}
            self.pods[pod["metadata"]["name"]] = pod | {"status": running()}
        return {pod["metadata"]["name"].removeprefix("job-"): main_container(pod["spec"])["image"] for pod in created}

    def set_image(self, image, *names):
        for name in names:
            main_container(self.pods[f"job-{name}"]["spec"])["image"] = image

    def reader_image(self):
        return main_container(json.loads(self.status.reader_pod))["image"]


def started_under_old_chart(**spec):
    cluster = FakeCluster({"training": TRAINING, "actor": {"replicas": 1}, "evaluator": {"replicas": 1}} | spec)
    cluster.defaults["image"] = OLD
    cluster.reconcile()
    cluster.reconcile()
    cluster.defaults["image"] = NEW
    return cluster


def started_by_0_1_0():
    return FakeCluster(**json.loads(STARTED_BY_0_1_0.read_text()))


def without_pin(cluster):
    """As release 0.1.0 would have left the job, or as a CRD that lacks the field stores it."""
    cluster.status = cluster.status.model_copy(update={"default_image": None})
    return cluster


@pytest.mark.parametrize("start", [started_under_old_chart, started_by_0_1_0])
def test_every_later_pod_gets_the_image_that_the_job_started_with_but_redis_follows_the_chart(start):
    cluster = start()
    assert cluster.reconcile() == {}
    assert (cluster.status.default_image, cluster.reader_image()) == (OLD, OLD)

    cluster.pods["job-learner-0-1"]["status"] = exited(1)
    del cluster.pods["job-evaluator-0-1"], cluster.pods["job-redis-1"]
    assert cluster.reconcile() == {"redis-1": "redis:new", "learner-0-2": OLD, "evaluator-0-2": OLD}
    assert cluster.reconcile(actor={"replicas": 2}) == {"actor-1-1": OLD}
    cluster.reconcile(suspend=True)
    assert cluster.pods == {}
    assert list(cluster.reconcile(suspend=False).values()) == ["redis:new", OLD, OLD, OLD, OLD]
    assert cluster.warnings == []


def test_a_job_that_was_created_suspended_takes_the_default_of_its_first_start():
    cluster = started_under_old_chart(suspend=True)
    assert cluster.status.default_image is None
    assert cluster.reconcile(suspend=False)["learner-0-1"] == NEW
    assert (cluster.status.default_image, cluster.warnings) == (NEW, [])


def test_spec_image_overrides_the_pin_for_as_long_as_it_is_set():
    cluster = started_under_old_chart()
    assert cluster.reconcile(image="mine", actor={"replicas": 2}) == {"actor-1-1": "mine"}
    assert cluster.reconcile(image=None, actor={"replicas": 3}) == {"actor-2-1": OLD}


def test_pods_of_0_1_0_get_the_command_variables_and_job_file_that_0_1_0_gave_them():
    cluster = started_by_0_1_0()
    before, cluster.pods = cluster.pods, {}
    cluster.reconcile()
    for role in ("learner", "actor", "evaluator"):
        old, new = before[f"job-{role}-0-1"], cluster.pods[f"job-{role}-0-2"]
        old_container, new_container = main_container(old["spec"]), main_container(new["spec"])
        for field in ("image", "command", "volumeMounts"):
            assert new_container[field] == old_container[field]
        changed = [variable["name"] for variable in old_container["env"] if variable not in new_container["env"]]
        assert changed == ["ROLLCAST_INCARNATION"]
        # These hold the job file, and the spec's hash by which an unstarted pod would be replaced.
        assert old["metadata"]["annotations"].items() <= new["metadata"]["annotations"].items()


def test_the_pods_win_over_a_default_that_changed_under_0_1_0_and_a_live_learner_wins_among_them():
    cluster = started_by_0_1_0()
    cluster.set_image("runtime:learner", "learner-0-1")
    cluster.reconcile()
    assert cluster.status.default_image == "runtime:learner"

    cluster.pods["job-learner-0-1"]["status"] = exited(1)
    cluster.set_image("runtime:actors", "actor-0-1", "evaluator-0-1")
    assert without_pin(cluster).reconcile() == {"learner-0-2": "runtime:actors"}


@pytest.mark.parametrize("rewritten", [f"mirror.example.org/{OLD}", f"{OLD}@sha256:0123"])
def test_an_image_that_a_webhook_rewrote_is_pinned_as_it_was_before(rewritten):
    cluster = started_by_0_1_0()
    cluster.set_image(rewritten, "learner-0-1", "actor-0-1", "evaluator-0-1")
    cluster.reconcile()
    assert cluster.status.default_image == OLD


def test_the_digest_that_the_pods_run_wins_over_a_later_one_of_the_same_name():
    cluster = started_by_0_1_0()
    cluster.set_image("runtime@sha256:aaaa", "learner-0-1", "actor-0-1", "evaluator-0-1")
    reader = cluster.status.reader_pod.replace(OLD, "runtime@sha256:bbbb")
    cluster.status = cluster.status.model_copy(update={"reader_pod": reader})
    assert cluster.reader_image() == "runtime@sha256:bbbb"
    cluster.reconcile()
    assert cluster.status.default_image == "runtime@sha256:aaaa"


@pytest.mark.parametrize(
    "learner", [{"image": "own"}, {"template": {"spec": {"containers": [{"name": "rollcast", "image": "own"}]}}}]
)
def test_a_roles_own_image_is_not_taken_for_the_default(learner):
    cluster = without_pin(started_under_old_chart(learner=learner))
    del cluster.pods["job-learner-0-1"], cluster.pods["job-actor-0-1"]
    assert cluster.reconcile() == {"learner-0-2": "own", "actor-0-2": OLD}


def test_a_mistyped_image_that_was_removed_from_the_spec_is_not_taken_for_the_default():
    cluster = without_pin(started_under_old_chart(learner={"image": "typo"}, storage={"url": "s3://a/b"}))
    cluster.pods["job-learner-0-1"]["status"] = waiting("ImagePullBackOff")
    assert cluster.reconcile(learner={}) == {"learner-0-2": OLD}


def test_running_pods_are_evidence_even_if_their_role_was_edited_since():
    cluster = without_pin(started_under_old_chart(evaluator={}, storage={"url": "s3://a/b"}))
    edited = {"env": [{"name": "A", "value": "1"}]}
    assert cluster.reconcile(learner=edited, actor=edited) == {"actor-1-1": OLD}


def test_a_job_that_is_suspended_during_the_upgrade_gets_the_image_of_its_reader_pod():
    cluster = started_under_old_chart()
    cluster.reconcile(suspend=True)
    without_pin(cluster).reconcile()
    assert (cluster.reconcile(suspend=False)["actor-0-2"], cluster.warnings) == (OLD, [])


@pytest.mark.parametrize(
    ("spec", "warns"),
    [({"storage": {"url": "s3://a/b"}}, True), ({"learner": {"image": "own"}}, True), ({"image": "own"}, False)],
)
def test_a_job_with_no_trace_of_its_image_gets_the_new_default_and_a_warning_if_it_uses_it(spec, warns):
    cluster = started_under_old_chart(**spec)
    cluster.reconcile(suspend=True)
    without_pin(cluster).reconcile()
    cluster.reconcile(suspend=False)
    assert cluster.status.default_image == NEW
    assert [f"its next pods get {NEW}" in warning for warning in cluster.warnings] == [True] * warns
