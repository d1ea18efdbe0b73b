"""Sweeps, with the operator and a real API server. The tests play the kubelet's part."""

import pytest

from rollcast.lifecycle.reports import Report, encode_report
from rollcast.spec import labels
from rollcast.spec.sweep_status import SweepStatus
from rollcast.spec.validation import parse_job
from rollcast.sweeps.summary import summary_of
from tests.cluster.client import RefusedError
from tests.cluster.pod_statuses import exited, set_pod_status
from tests.helpers.sweeps import RATE, RATES, ROUND, nearness, play, sweep_document

pytestmark = pytest.mark.usefixtures("operator")


def status(namespace, **fields):
    def matching():
        found = namespace.get("trainingsweeps", "sweep").get("status", {})
        return fields.items() <= found.items() and found

    return namespace.until(matching, f"the sweep to have {fields}")


def finish_learners(namespace, done):
    """Ends each new learner with the score that its job deserves, and notes its pod in `done`."""
    for name, pod in namespace.find("pods", f"{labels.ROLE}=learner").items():
        if name not in done:
            training = parse_job(namespace.get("trainingjobs", pod["metadata"]["labels"][labels.JOB])).spec.training
            report = Report(incarnation=1, steps=training.last_step, metric=nearness(training))
            set_pod_status(namespace, name, exited(0, encode_report(report).decode()))
            done[name] = pod


def test_pbt_decides_as_it_does_locally_and_owns_its_jobs(namespace, operator):
    parameters = RATES | {
        "training.network.hidden": {"values": [[4], [8]]},
        "training.env.kwargs.x": {"values": [None, 1.5]},
    }
    document = sweep_document(parameters=parameters, strategy={"pbt": {"population": 2, "everySteps": 14 * ROUND}})
    document["spec"]["parallelism"], document["metadata"]["labels"], done = 2, {"team": "a"}, {}
    namespace.create("trainingsweeps", document)
    last = namespace.until(
        lambda: finish_learners(namespace, done) or ((s := status(namespace)).get("completionTime") and s), "its end"
    )
    expected = play(document)[0]
    assert summary_of(expected.sweep, SweepStatus.model_validate(last)) == summary_of(
        expected.sweep, expected.status(0)
    )
    namespace.kubectl("wait", "--for=condition=Succeeded", "trainingsweep/sweep")
    assert namespace.kubectl("get", "tsw").split()[:16] == [
        *("NAME", "PHASE", "REASON", "RUNNING", "ENDED", "FAILED", "BEST", "SCORE", "AGE"),
        *("sweep", "Succeeded", "Completed", "0", "3", "0", last["best"]["name"]),
    ]
    own = {"sweep_namespace": namespace.namespace, "sweep_name": "sweep"}
    namespace.until(lambda: operator.metric("rollcast_operator_sweep_trials", phase="Succeeded", **own) == 2, "metrics")
    assert operator.metric("rollcast_operator_sweep_best_score", **own) == last["best"]["meanScore"]

    jobs = namespace.find("trainingjobs", f"{labels.SWEEP}=sweep,team=a")
    assert sorted(job["metadata"]["labels"][labels.TRIAL] for job in jobs.values()) == ["t000", "t001", "t002"]
    [claim], fork = namespace.find("persistentvolumeclaims"), jobs["sweep-2-1"]["spec"]
    assert fork["storage"] == {"claimName": claim, "folder": f"{claim}/trials/t002", "deleteWithJob": False}
    assert fork["training"]["fork"] == {"from": f"{claim}/trials/{last['trials'][2]['parent']}", "steps": 14 * ROUND}
    mounts = done["sweep-2-1-learner-0-1"]["spec"]["containers"][0]["volumeMounts"]
    assert {"name": "rollcast-run", "mountPath": "/rollcast/claim", "readOnly": True} in mounts
    namespace.delete("trainingsweeps", "sweep")
    namespace.until(lambda: not namespace.find("trainingjobs"), "its jobs to go")
    assert list(namespace.find("persistentvolumeclaims")) == [claim]


def test_a_sweep_is_suspended_replaces_a_deleted_job_and_goes_on_after_a_failed_trial(namespace):
    namespace.create("trainingsweeps", sweep_document(strategy={"random": {"trials": 2}}))
    namespace.until(lambda: namespace.get("pods", "sweep-0-1-learner-0-1"), "the first learner")
    namespace.patch("trainingsweeps", "sweep", {"spec": {"suspend": True, "parallelism": 2}})
    assert status(namespace, phase="Suspended")["running"] == 1
    namespace.until(lambda: not namespace.find("pods"), "the pods to go")
    namespace.delete("trainingjobs", "sweep-0-1")
    namespace.patch("trainingsweeps", "sweep", {"spec": {"suspend": False, "parallelism": 1}})
    namespace.until(lambda: namespace.get("pods", "sweep-0-1-learner-0-1"), "the first learner again")
    report = encode_report(Report(incarnation=1, error="the loss is NaN")).decode()
    set_pod_status(namespace, "sweep-0-1-learner-0-1", exited(64, report))
    assert status(namespace, failed=1, running=1)["trials"][0]["message"] == "the loss is NaN"
    assert namespace.until(lambda: namespace.events("TrialFailed"), "an Event") == ["t000 failed: the loss is NaN"]
    with pytest.raises(RefusedError, match="cannot change; submit a new sweep"):
        namespace.patch("trainingsweeps", "sweep", {"spec": {"parameters": {RATE: {"max": 1}}}})
    namespace.delete("trainingsweeps", "sweep")


def test_a_mistake_is_refused_before_any_job_exists(namespace):
    for fields, words in (({"training": {"sed": 1}}, "unknown field"), ({"strategy": {}}, "needs exactly one of grid")):
        with pytest.raises(RefusedError, match=words):
            namespace.create("trainingsweeps", sweep_document(**fields))
    namespace.create("trainingsweeps", sweep_document(parameters={f"{RATE}s": RATES[RATE]}))
    assert "did you mean learningRate?" in status(namespace, phase="Failed", reason="InvalidSpec")["message"]
    assert namespace.find("trainingjobs") == namespace.find("persistentvolumeclaims") == {}
