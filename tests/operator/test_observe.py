import pytest

from rollcast.lifecycle.exits import Exit
from rollcast.lifecycle.reports import Report, encode_report
from rollcast_operator.observe import observe
from tests.cluster.pod_statuses import container, exited, running, unschedulable, waiting
from tests.operator.builders import CREATED, TRAINING, pod_of, stored_job

PREEMPTED = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}
BAD_INIT = {
    "phase": "Failed",
    "initContainerStatuses": [container("get", terminated={"exitCode": 2, "message": "404"})],
}
OWN_LIMIT = "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."
NEVER_RAN = {"exitCode": 128, "startedAt": "1970-01-01T00:00:00Z", "finishedAt": CREATED, "message": "not found"}


def observe_status(status, **metadata):
    pod = pod_of(stored_job({"training": TRAINING})) | {"status": status}
    pod["metadata"] |= {"uid": "1", "creationTimestamp": CREATED, **metadata}
    return observe(pod)


@pytest.mark.parametrize(
    ("status", "exit"),
    [
        ({}, None),
        (running(), None),
        (running() | PREEMPTED, None),  # The mark is withdrawn if the pod is not deleted after all.
        (exited(0), Exit(code=0, ran_seconds=5)),
        (exited(1, "a\nb\n"), Exit(code=1, ran_seconds=5, error="a\nb")),
        (exited(64, encode_report(Report(incarnation=1, error="why")).decode()), Exit(64, ran_seconds=5, error="why")),
        (exited(137, reason="OOMKilled"), Exit(code=137, out_of_memory=True, ran_seconds=5)),
        (exited(143) | {"reason": "DeadlineExceeded"}, Exit(code=143, ran_seconds=5)),
        (waiting("PodInitializing") | BAD_INIT, Exit(code=2, error="init container get: 404")),
        ({"containerStatuses": [container(terminated=NEVER_RAN)]}, Exit(code=128, error="not found")),
        (exited(65) | PREEMPTED, Exit(disruption="PreemptionByScheduler", ran_seconds=5)),
        (exited(0) | {"reason": "Terminated"}, Exit(disruption="Terminated", ran_seconds=5)),
        (exited(255, reason="Unknown"), Exit(disruption="lost by its node", ran_seconds=5)),
        (exited(137, reason="ContainerStatusUnknown"), Exit(disruption="lost by its node", ran_seconds=5)),
        ({"phase": "Failed", "reason": "OutOfcpu"}, Exit(disruption="OutOfcpu")),
        (exited(137) | {"reason": "Evicted", "message": OWN_LIMIT}, Exit(out_of_storage=True, error=OWN_LIMIT)),
    ],
)
def test_how_a_pod_ended(status, exit):
    assert observe_status(status).exit == exit


@pytest.mark.parametrize("status", [running(), exited(0), exited(65)])
def test_a_deleted_pod_is_never_judged_by_its_code(status):
    assert observe_status(status, deletionTimestamp=CREATED).exit.disruption == "deleted"


def test_a_report_that_the_kubelet_has_cut_keeps_its_progress_and_its_error():
    report = Report(incarnation=1, steps=5, error="ValueError: the cause", warnings=["w" * 500] * 7)
    pod = observe_status(exited(64, encode_report(report).decode()[:2000]))
    assert (pod.report.steps, pod.exit.error) == (5, "ValueError: the cause")


@pytest.mark.parametrize(
    ("message", "lacking"),
    [
        ("1 Insufficient nvidia.com/gpu, 1 Too many pods. preemption: 0/2 nodes", ("nvidia.com/gpu", "pods")),
        ("2 Insufficient cpu. preemption: 0/2 nodes are available: 2 No preemption victims found", ("cpu",)),
        ("2 Insufficient cpu. preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling.", ()),
        ("2 node(s) didn't match Pod's node affinity/selector.", ()),
    ],
)
def test_what_other_jobs_could_free_for_a_pod_without_a_node(message, lacking):
    assert observe_status(unschedulable(f"0/2 nodes are available: {message}")).unplaced.lacking == lacking


def test_a_starting_pod_is_not_blocked_and_a_long_message_is_cut():
    assert observe_status(waiting("ContainerCreating")).blocked is None
    blocked = observe_status(waiting("CreateContainerConfigError", "x" * 50_000)).blocked
    assert blocked.reason == "CreateContainerConfigError" and len(blocked.message) < 1100


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("pod has unbound immediate PersistentVolumeClaims", "UnboundClaim"),
        ("2 node(s) didn't find available persistent volumes to bind", "UnboundClaim"),
        ('running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded', "UnboundClaim"),
        ("2 Insufficient cpu", "Unschedulable"),
        ("1 Insufficient cpu, 2 node(s) didn't match PersistentVolume's node affinity", "Unschedulable"),
    ],
)
def test_why_a_pod_has_no_node(message, reason):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    assert observe_status({"conditions": [condition]}).blocked.reason == reason
