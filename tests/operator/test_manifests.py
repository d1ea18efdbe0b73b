import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from rollcast.lifecycle.components import Component, Role
from rollcast.lifecycle.reports import Report, decode_report, encode_report
from rollcast.spec.job import MAX_NAME_LENGTH
from rollcast.spec.roles import MAX_REPLICAS
from rollcast.spec.validation import parse_job
from rollcast_operator.manifests.dependencies import dependencies
from rollcast_operator.manifests.pods import component_pod, reader_pod, redis_pod
from tests.operator.builders import TRAINING, pod_of, settings, stored_job

SMALL = {"cpu": "100m", "memory": "128Mi"}


def main(pod):
    return next(container for container in pod["spec"]["containers"] if container["name"] == "rollcast")


def variables(pod):
    return {variable["name"]: variable.get("value", variable.get("valueFrom")) for variable in main(pod)["env"]}


def actor(**role):
    return pod_of(stored_job({"training": TRAINING, "actor": role}))


def test_only_the_learner_has_the_claim_and_the_job():
    job = stored_job({"training": TRAINING, "evaluator": {"replicas": 1}})
    learner = pod_of(job, "learner")
    assert parse_job(json.loads(learner["metadata"]["annotations"]["rollcast.dev/job-file"])) == job.model
    mount = next(m for m in main(learner)["volumeMounts"] if m["mountPath"] == variables(learner)["ROLLCAST_RUN_DIR"])
    assert (mount["subPath"], mount["readOnly"]) == ("job-0123abcd", False)
    for pod in (pod_of(job, "actor"), pod_of(job, "evaluator"), redis_pod(job, 1, settings())):
        assert "persistentVolumeClaim" not in json.dumps(pod) and "CartPole" not in json.dumps(pod)
        assert pod["spec"]["automountServiceAccountToken"] is False


def test_a_second_learner_has_the_job_but_no_run_folder():
    job = stored_job({"training": TRAINING, "learner": {"replicas": 2}})
    pod = component_pod(job, Component(job.name, Role.LEARNER, 1), 1, settings())
    assert {"ROLLCAST_JOB_FILE", "ROLLCAST_RUN_DIR"} & variables(pod).keys() == {"ROLLCAST_JOB_FILE"}
    assert "persistentVolumeClaim" not in json.dumps(pod)


def test_a_job_with_a_bucket_has_no_claim_and_only_its_learner_has_the_credentials():
    own = {
        "template": {"spec": {"containers": [{"name": "rollcast", "envFrom": [{"configMapRef": {"name": "mine"}}]}]}}
    }
    job = stored_job(
        {"training": TRAINING, "learner": own, "storage": {"url": "s3://a/b", "credentialsSecret": "keys"}}
    )
    learner = pod_of(job, "learner")
    assert main(learner)["envFrom"] == [{"configMapRef": {"name": "mine"}}, {"secretRef": {"name": "keys"}}]
    assert {"name": "rollcast-run", "emptyDir": {}} in learner["spec"]["volumes"]
    assert {"name": "rollcast-run", "mountPath": variables(learner)["ROLLCAST_RUN_DIR"]} in main(learner)[
        "volumeMounts"
    ]
    assert "keys" not in json.dumps(pod_of(job, "actor"))
    assert "PersistentVolumeClaim" not in [
        item["kind"] for item in dependencies(job, settings(), password="p", token="t")
    ]


def test_every_field_of_a_template_reaches_the_pod():
    fields = {
        "priorityClassName": "spot",
        "serviceAccountName": "reader",
        "automountServiceAccountToken": True,
        "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}],
        "aFieldOfALaterKubernetes": {"a": [1]},
    }
    ours = {"name": "rollcast", "workingDir": "/src", "env": [{"name": "A", "value": "$(COMPONENT_NAME)"}]}
    ours["volumeMounts"] = [{"name": "scratch", "mountPath": "/tmp"}]
    spec = fields | {"containers": [{"name": "first", "image": "a"}, ours], "securityContext": {"runAsUser": 7}}
    pod = actor(template={"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}, "spec": spec})

    assert fields.items() <= pod["spec"].items()
    assert (pod["metadata"]["labels"]["team"], pod["metadata"]["annotations"]["note"]) == ("a", "b")
    assert [container["name"] for container in pod["spec"]["containers"]] == ["first", "rollcast"]
    assert pod["spec"]["containers"][0]["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert {"runAsUser": 7, "runAsNonRoot": True}.items() <= pod["spec"]["securityContext"].items()
    assert main(pod)["workingDir"] == "/src"
    assert main(pod)["env"][-1] == {"name": "A", "value": "$(COMPONENT_NAME)"}
    assert {m["mountPath"]: m["name"] for m in main(pod)["volumeMounts"]} == {
        "/dev/shm": "rollcast-shm",
        "/tmp": "scratch",
    }


def test_a_template_cannot_change_a_pods_identity():
    env = [{"name": name, "value": "64"} for name in ("COMPONENT_NAME", "ROLLCAST_TOKEN", "OMP_NUM_THREADS")]
    spec = {"restartPolicy": "Always", "containers": [{"name": "rollcast", "env": env}]}
    pod = actor(template={"metadata": {"labels": {"rollcast.dev/job-uid": "other"}}, "spec": spec})
    assert variables(pod) == variables(actor())
    assert (pod["spec"]["restartPolicy"], pod["metadata"]["labels"]) == ("Never", actor()["metadata"]["labels"])


def test_an_image_comes_from_the_role_then_the_template_then_the_job_then_the_chart():
    template = {"spec": {"containers": [{"name": "rollcast", "image": "template"}]}}
    specs = [
        {"image": "job", "actor": {"image": "role", "template": template}},
        {"image": "job", "actor": {"template": template}},
        {"image": "job"},
        {},
    ]
    pods = [pod_of(stored_job({"training": TRAINING} | spec), jobDefaults={"image": "chart"}) for spec in specs]
    assert [main(pod)["image"] for pod in pods] == ["role", "template", "job", "chart"]


def test_the_charts_defaults_reach_every_pod():
    defaults = {"imagePullSecrets": [{"name": "chart"}], "tolerations": [{"key": "spot", "operator": "Exists"}]}
    defaults |= {"resources": {"requests": {"cpu": "2"}}, "podSecurityContext": {"runAsUser": None}}
    gpu = {"limits": {"nvidia.com/gpu": 1, "cpu": "1"}}
    job = stored_job({"training": TRAINING, "imagePullSecrets": [{"name": "job"}], "learner": {"resources": gpu}})
    chosen = settings(jobDefaults=defaults)
    learner, worker = (pod_of(job, role, jobDefaults=defaults) for role in ("learner", "actor"))
    assert (main(learner)["resources"], main(worker)["resources"]) == (gpu, defaults["resources"])
    for spec in (learner["spec"], worker["spec"], redis_pod(job, 1, chosen)["spec"], reader_pod(job, chosen)):
        assert spec["imagePullSecrets"] == [{"name": "chart"}, {"name": "job"}]
        assert defaults["tolerations"][0] in spec["tolerations"]
        assert "runAsUser" not in spec["securityContext"]


def test_a_lost_node_is_given_up_early_unless_the_template_says_otherwise():
    own = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "tolerationSeconds": 900}
    tolerations = actor(template={"spec": {"tolerations": [own]}})["spec"]["tolerations"]
    assert [(t["key"].partition("/")[2], t["tolerationSeconds"]) for t in tolerations] == [
        ("not-ready", 30),
        ("unreachable", 900),
    ]


def test_encryption_is_one_field():
    job = stored_job({"training": TRAINING, "encryption": "curve"})
    assert [variables(pod)["ROLLCAST_ENCRYPTION"] for pod in (pod_of(job), actor())] == ["curve", "none"]


def test_the_longest_names_fit():
    job = stored_job({"training": TRAINING}, name="n" * MAX_NAME_LENGTH)
    pod = component_pod(job, Component(job.name, Role.EVALUATOR, MAX_REPLICAS - 1), 9_999_999, settings())
    for item in (pod, *dependencies(job, settings(), password="p", token="t")):
        assert max(map(len, [item["metadata"]["name"], *item["metadata"]["labels"].values()])) <= 63


@pytest.mark.parametrize(
    ("chart", "own", "expected"), [("", None, None), ("a", None, "a"), ("a", "b", "b"), ("a", "", "")]
)
def test_the_class_of_a_new_claim(chart, own, expected):
    job = stored_job({"training": TRAINING, "storage": {"storageClassName": own}})
    claim = dependencies(job, settings(jobDefaults={"storage": {"storageClassName": chart}}), password="p", token="t")[
        -1
    ]
    assert claim["spec"].get("storageClassName") == expected


KEYS = st.sampled_from(
    ["containers", "initContainers", "name", "env", "securityContext", "tolerations", "key", "volumes", "resources"]
)
JUNK = st.recursive(
    st.sampled_from(["rollcast", "", 1, True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
OURS = st.dictionaries(KEYS, JUNK, max_size=3).map(lambda fields: {"containers": [fields | {"name": "rollcast"}]})


@given(st.dictionaries(KEYS, JUNK, max_size=3) | OURS)
@hypothesis_settings(derandomize=True, deadline=None, max_examples=300)
def test_a_template_of_any_shape_is_left_for_the_api_server_to_judge(spec):
    job = stored_job({"training": TRAINING, "learner": {"template": {"spec": spec}}})
    before = job.model.document()
    assert pod_of(job, "learner")["metadata"]["name"] == "job-learner-0-1"
    assert reader_pod(job, settings())["containers"][0]["name"] == "rollcast"
    assert job.model.document() == before


def test_the_learners_job_file_leaves_out_the_defaults_that_an_older_image_might_not_know():
    annotations = pod_of(stored_job({"training": TRAINING}), "learner")["metadata"]["annotations"]
    assert json.loads(annotations["rollcast.dev/job-file"])["spec"] == {"training": TRAINING}


def test_your_own_program_keeps_its_command_and_gets_one_thread_unless_it_asks_for_more():
    ours = {"name": "rollcast", "command": ["other"], "env": [{"name": "MKL_NUM_THREADS", "value": "3"}]}
    role = {"command": ["mine"], "env": [{"name": "OMP_NUM_THREADS", "value": "2"}]}
    job = stored_job({"learner": role, "actor": role | {"template": {"spec": {"containers": [ours]}}}})
    [container] = pod_of(job)["spec"]["containers"]
    values = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert [values[f"{library}_NUM_THREADS"] for library in ("OMP", "MKL", "OPENBLAS")] == ["2", "3", "1"]
    assert container["command"] == ["mine"]


def test_a_pod_that_tolerates_everything_gets_no_time_limit_from_us():
    everything = [{"operator": "Exists"}]
    assert actor(template={"spec": {"tolerations": everything}})["spec"]["tolerations"] == everything


def test_a_pod_with_neither_requests_nor_limits_gets_small_requests_unless_its_namespace_has_defaults():
    assert main(actor())["resources"] == main(actor(resources={}))["resources"] == {"requests": SMALL}
    assert main(actor(resources={"limits": {"cpu": "50m"}}))["resources"] == {"limits": {"cpu": "50m"}}
    job = replace(stored_job({"training": TRAINING}), container_defaults={"requests": {"cpu": "1"}})
    assert main(pod_of(job))["resources"] == {"requests": {"memory": "128Mi"}}


def test_the_jobs_labels_reach_its_pods_and_its_claim_but_kueues_do_not():
    given = {"team": "a", "tier": "job", "kueue.x-k8s.io/queue-name": "q", "rollcast.dev/role": "other"}
    template = {"metadata": {"labels": {"tier": "template"}}}
    job = replace(stored_job({"training": TRAINING, "actor": {"template": template}}), labels=given)
    pod = pod_of(job, jobDefaults={"podLabels": {"sidecar.istio.io/inject": "false"}})
    expected = {"team": "a", "tier": "template", "rollcast.dev/role": "actor", "sidecar.istio.io/inject": "false"}
    assert expected.items() <= pod["metadata"]["labels"].items()
    for item in (pod, redis_pod(job, 1, settings()), dependencies(job, settings(), password="p", token="t")[-1]):
        assert item["metadata"]["labels"]["team"] == "a" and "kueue" not in str(item["metadata"]["labels"])


def test_a_report_fits_the_share_of_a_pod_with_many_containers():
    pod = actor(template={"spec": {"containers": [{"name": f"sidecar{n}", "image": "a"} for n in range(3)]}})
    limit = int(variables(pod)["ROLLCAST_TERMINATION_BYTES"])
    data = encode_report(Report(incarnation=1, error="  File x, line 1\n" * 400 + "ValueError: the cause"), limit)
    assert len(data) <= limit == 3072 and decode_report(data).error.endswith("the cause")


def test_only_the_init_container_of_an_actor_gets_the_credentials_for_a_large_bundle():
    code = {"bundle": {"sha256": "0" * 64, "url": "s3://a/b"}, "requirements": ["six==1.16.0"]}
    storage, path = {"url": "s3://a/b", "credentialsSecret": "keys"}, [{"name": "PYTHONPATH", "value": "/mine"}]
    pod = pod_of(stored_job({"training": TRAINING, "code": code, "storage": storage, "actor": {"env": path}}))
    [setup] = pod["spec"]["initContainers"]
    assert setup["envFrom"] == [{"secretRef": {"name": "keys"}}] and "envFrom" not in main(pod)
    assert (setup["image"], setup["securityContext"]) == (main(pod)["image"], main(pod)["securityContext"])
    assert variables(pod)["PYTHONPATH"] == "/mine:/rollcast/packages"


@pytest.mark.parametrize(
    ("learner", "is_monitored"),
    [
        ({"command": ["mine"]}, True),
        ({"command": ["python3", "x.py"], "image": "a"}, True),
        ({"command": ["mine"], "image": "a"}, False),
    ],
)
def test_your_own_learner_runs_under_the_monitor_only_where_python_is_certain(learner, is_monitored):
    command = main(pod_of(stored_job({"learner": learner, "actor": {"replicas": 0}}), "learner"))["command"]
    assert command[4 * is_monitored :] == learner["command"]
