"""The API server itself refuses what `rollcast validate` does, and stores what it accepts unchanged."""

import copy
import json
from pathlib import Path

import pytest

from rollcast.spec.algorithms import ALGORITHMS
from rollcast.spec.cluster_status import ClusterStatus
from rollcast.spec.loader import load_job
from rollcast.spec.problems import JobError
from rollcast.spec.validation import parse_job
from tests.cluster.client import ROOT, RefusedError, custom_program_spec, training_job
from tests.cluster.namespace import Namespace

STORED = Path(__file__).with_name("stored-job-v1alpha1.json")
JOB = training_job("job", {"training": {"env": {"id": "CartPole-v1"}, "steps": 1000, "algorithm": {"ppo": {}}}})
ASYNC = JOB["spec"]["training"] | {"mode": "async", "algorithm": {"dqn": {}}}


@pytest.fixture(scope="module")
def namespace(control_plane):
    namespace = Namespace(control_plane.kubeconfig)
    yield namespace
    namespace.kubectl("delete", "trainingjobs", "--all")


def changed(document, path, value):
    document = holder = copy.deepcopy(document)
    *parents, last = path.split(".")
    for key in parents:
        holder = holder.setdefault(key, {})
    holder[last] = value
    return document


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("spec.training.algorithm", {"a2c": {}}, "a2c"),
        ("spec.training.algorithm", {}, "algorithm"),
        ("spec.training.algorithm.dqn", {}, "needs exactly one of ppo, impala, dqn, sac"),
        ("spec.training.mode", "async", "async is for " + ", ".join(name for name in ALGORITHMS if name != "ppo")),
        ("spec.training", ASYNC | {"policyLag": 1}, "is for sync mode"),
        ("spec.training.evaluation", {"everySeconds": 5}, "is for async mode"),
        ("spec.training.evaluation", {"episodes": 5}, "needs everySteps"),
        ("spec.training.rewardClip", {}, "needs either sign"),
        ("spec.training.rewardClip", {"min": 1, "max": 0.5}, "has min above max"),
        ("spec.training.commander.name", "a b", "spec.training.commander.name"),
        ("spec.faultTolerance.minimalPeers", 3, "is above spec.actor.replicas"),
        ("metadata.name", "a" * 41, "metadata.name"),
        ("metadata.name", "1st", "metadata.name"),
        ("metadata.name", "a.b", "metadata.name"),
        ("spec.actor.replicas", 0, "should be at least 1"),
        ("spec.actor.replicas", "4", "spec.actor.replicas"),
        ("spec.learner.replicas", 65, "spec.learner.replicas"),
        ("spec.learner", {"replicas": 2, "command": ["x"]}, "should be 1 with learner.command"),
        ("spec.training.device", "tpu", "spec.training.device"),
        ("spec.training", None, "is required, because the job has no spec.training"),
        ("spec.training.env.factory", "module:make", "needs exactly one of id and factory"),
        ("spec.training.rolloutSteps", 2**30, "rolloutSteps is above"),
        ("spec.training.algorithm.ppo.gamma", 1.5, "gamma"),
        ("spec.training.taskTimeoutSeconds", 0, "taskTimeoutSeconds"),
        ("spec.actor.env", [{"name": "ROLLCAST_TOKEN", "value": "x"}], "is reserved"),
        ("spec.actor.command", ["a\0b"], "spec.actor.command[0]"),
        ("spec.actor.template", {"containers": []}, "spec.actor.template.containers"),
        ("spec.storage", {"folder": "run"}, "needs claimName"),
        ("spec.storage", {"claimName": "shared", "folder": "../other"}, "spec.storage.folder"),
        ("spec.storage", {"claimName": "shared", "deleteWithJob": True}, "does not go with claimName"),
        ("spec.storage.size", "lots", "spec.storage.size"),
        ("spec.storage", {"url": "http://a/b"}, "spec.storage.url"),
        ("spec.storage", {"url": "s3://a/b", "size": "1Gi"}, "does not go with url"),
        ("spec.storage.credentialsSecret", "keys", "needs url"),
        ("spec.training", ASYNC | {"network": {"lstm": 8}}, "is for ppo"),
        ("spec.training.network", {"custom": {"name": "a:B"}, "imageFeatures": 8}, "does not go with custom"),
        ("spec.training.env", {"id": "A-v0", "batched": True, "freshEachEpisode": True}, "does not go with batched"),
        ("spec.encryption", "tls", "spec.encryption"),
        ("spec.actor.autoscale", {"min": 3, "max": 2}, "has min above max"),
        ("spec.code", {}, "needs configMap, bundle or requirements"),
        ("spec.code.requirements", ["six>=1"], "spec.code.requirements[0]"),
        ("spec.code.requirements", ["--no-index==1"], "spec.code.requirements[0]"),
        ("spec.storage", {"claimName": "shared", "ttlSeconds": 5}, "does not go with claimName"),
    ],
)
def test_both_refuse(namespace, path, value, words):
    document = changed(JOB, path, value)
    with pytest.raises(JobError):
        parse_job(document)
    with pytest.raises(RefusedError) as refusal:
        namespace.create("trainingjobs", document, dry_run=True)
    assert words in str(refusal.value)


@pytest.fixture(scope="module")
def existing(namespace):
    document = changed(JOB, "spec.training.algorithm.ppo.learningRate", {"start": 0.001, "end": 0})
    return namespace.create("trainingjobs", changed(document, "spec.training.env.kwargs", {"wind": 1}))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("spec.training.seed", 5),
        ("spec.training.algorithm.ppo.learningRate.end", 0.5),
        ("spec.training.algorithm.ppo.clipRange", 0.3),
        ("spec.training.env.kwargs.wind", 2),
        ("spec.training.evaluation.everySteps", 1),
        ("spec.storage.claimName", "other"),
        ("spec.storage.size", "5Gi"),
        ("spec.encryption", "curve"),
        ("spec.code.configMap", "other"),
        ("spec.redis.urlSecret.name", "mine"),
        ("spec.learner.replicas", 2),
    ],
)
def test_a_fixed_field_cannot_change(namespace, existing, path, value):
    with pytest.raises(
        RefusedError, match=".".join(path.split(".")[: 2 if "code" in path else 3]) + ":.*cannot change"
    ):
        namespace.patch("trainingjobs", "job", changed({}, path, value))


@pytest.mark.parametrize(
    "arguments",
    [
        ["job", "-o", "yaml"],
        ["--field-selector=metadata.name=job", "-o", "yaml"],
        ["job", "-o", "json", "--show-managed-fields"],
    ],
)
def test_what_kubectl_prints_is_the_same_job(namespace, existing, tmp_path, arguments):
    (tmp_path / "job.yaml").write_text(namespace.kubectl("get", "trainingjobs", *arguments))
    assert load_job(tmp_path / "job.yaml").spec.training == parse_job(existing).spec.training


def test_the_other_fields_can(namespace, existing):
    changes = {"actor": {"replicas": 4, "image": "new"}, "redis": {"image": "new"}, "suspend": True}
    changes |= {"faultTolerance": {"startupTimeoutSeconds": 5}, "storage": {"deleteWithJob": True, "ttlSeconds": 1}}
    changes |= {"training": {"steps": 2000, "checkpoint": {"everySeconds": 5}, "taskTimeoutSeconds": 5}}
    assert namespace.patch("trainingjobs", "job", {"spec": changes})["spec"]["actor"]["replicas"] == 4
    with pytest.raises(RefusedError, match=r"spec\.training\.steps:.*not lowered"):
        namespace.patch("trainingjobs", "job", {"spec": {"training": {"steps": 1999}}})


@pytest.mark.parametrize(
    "path", [path for path in ROOT.glob("examples/**/*.yaml") if "kind: TrainingJob" in path.read_text()], ids=str
)
def test_an_example_means_the_same_to_kubectl(namespace, path):
    stored = json.loads(namespace.kubectl("create", "--dry-run=server", "-o", "json", "-f", str(path)))
    assert parse_job(stored).spec == load_job(path).spec


@pytest.mark.parametrize("document", [JOB, training_job("job", custom_program_spec(actors=0))])
def test_the_servers_defaults_are_the_models(namespace, document):
    stored = namespace.create("trainingjobs", changed(document, "metadata.name", "other"), dry_run=True)
    assert stored["spec"]["faultTolerance"]["maxRejoinTimes"] == 5
    assert parse_job(stored).spec == parse_job(document).spec


def test_a_null_in_kwargs_reaches_the_environment(namespace):
    document = changed(changed(JOB, "metadata.name", "other"), "spec.training.env.kwargs", {"mode": None})
    assert namespace.create("trainingjobs", document, dry_run=True)["spec"]["training"]["env"]["kwargs"] == {
        "mode": None
    }


def test_a_job_stored_by_the_first_release_loses_nothing(namespace):
    old = json.loads(STORED.read_text())
    namespace.submit(old["spec"], "old")
    stored = namespace.patch("trainingjobs", "old/status", {"status": old["status"]})
    assert parse_job(stored).spec == parse_job(old).spec
    assert old["status"].items() <= ClusterStatus.model_validate(stored["status"]).document().items()


def test_kubectl_explain_documents_every_field(namespace):
    def undocumented(schema, path):
        inner = schema.get("items") or schema.get("additionalProperties") or schema
        for name, field in inner.get("properties", {}).items():
            yield from [] if field.get("description") else [f"{path}.{name}"]
            yield from undocumented(field, f"{path}.{name}")

    served = json.loads(namespace.kubectl("get", "--raw", "/openapi/v3/apis/rollcast.dev/v1alpha1"))
    fields = served["components"]["schemas"]["dev.rollcast.v1alpha1.TrainingJob"]["properties"]
    assert [*undocumented(fields["spec"], "spec"), *undocumented(fields["status"], "status")] == []
    assert "The fewest actors" in namespace.kubectl("explain", "trainingjob.spec.faultTolerance.minimalPeers")
