"""Decides a sweep's next status, and which of its trials' jobs to create. `rollcast.sweeps` has the rules."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from rollcast.lifecycle.components import Role
from rollcast.lifecycle.status import Phase
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus
from rollcast.spec.kubernetes import Storage
from rollcast.spec.sweep import TrainingSweep
from rollcast.spec.sweep_status import SweepStatus
from rollcast.sweeps.progress import SweepProgress
from rollcast.sweeps.trial_jobs import TRIALS_FOLDER, trial_url
from rollcast_operator.events import NORMAL_REASONS
from rollcast_operator.jobs import StoredJob, status_of
from rollcast_operator.manifests.dependencies import claim
from rollcast_operator.manifests.merge import merge
from rollcast_operator.manifests.pods import reader_pod
from rollcast_operator.settings import Json, Settings


@dataclass(frozen=True)
class StoredSweep:
    """A TrainingSweep that was read from the API server."""

    model: TrainingSweep
    status: SweepStatus
    metadata: Json

    @property
    def base(self) -> StoredJob:
        """The sweep's job under the sweep's identity. Its run folder is the folder that holds `trials/`."""
        meta, status = self.metadata, ClusterStatus(default_image=self.status.default_image)
        identity = meta["namespace"], meta["uid"], 0, meta["creationTimestamp"]
        return StoredJob(self.model.job, status, *identity, meta.get("labels", {}))

    @property
    def owner(self) -> Json:
        """The owner reference that makes an object go when the sweep is deleted."""
        kind = {"apiVersion": self.model.api_version, "kind": self.model.kind}
        return kind | {"name": self.metadata["name"], "uid": self.metadata["uid"], "controller": True}

    @property
    def own_labels(self) -> dict[str, str]:
        return {
            labels.MANAGED_BY: "rollcast",
            labels.SWEEP: self.metadata["name"],
            labels.SWEEP_UID: self.metadata["uid"],
        }

    def job_name(self, index: int, launches: int) -> str:
        """Each start of a trial is a job of its own, because a job that has ended never runs again."""
        return f"{self.metadata['name']}-{index}-{launches}"


@dataclass(frozen=True)
class SweepPlan:
    """What one pass over a sweep should do. The status must be saved first."""

    status: SweepStatus
    claim: Json | None = None
    """The claim that must exist before any job is created, if the sweep makes its own."""
    create: list[tuple[Json, str | None]] = field(default_factory=list)
    """The jobs to create, each with the name of the trial's previous job, which is then deleted."""
    toggle: list[Json] = field(default_factory=list)
    """The jobs whose `suspend` differs from the sweep's."""


def plan_sweep(
    sweep: StoredSweep, jobs: Mapping[int, Json], now: float, settings: Settings, blocked: BlockedReason | None = None
) -> SweepPlan:
    """Plans one pass. `jobs` has the existing job of each running trial, by the trial's index.

    `blocked` says why the previous pass could not create something.
    """
    image = sweep.status.default_image or settings.job_defaults.image
    known = {"default_image": image, "observed_generation": sweep.metadata["generation"]}
    sweep = StoredSweep(sweep.model, sweep.status.model_copy(update=known), sweep.metadata)
    progress, suspend, going_on = SweepProgress(sweep.model, sweep.status), sweep.model.spec.suspend, {}
    for index, job in sorted(jobs.items()):
        if (status := status_of(job)).finished:
            progress.record(index, status)
        else:
            going_on[index] = job
            if status.reason not in NORMAL_REASONS:
                blocked = blocked or BlockedReason(status.reason, f"{job['metadata']['name']}: {status.message}")
    while not suspend and progress.start_next() is not None:
        pass

    waiting = (Phase.RUNNING, blocked.reason, blocked.message) if blocked else None
    waiting = (Phase.SUSPENDED, "Suspended", "spec.suspend is true") if suspend else waiting
    base = sweep.base
    reader = json.dumps(reader_pod(base, settings), separators=(",", ":"), sort_keys=True) if base.run_folder else None
    missing = [] if suspend else sorted(progress.running - going_on.keys())
    return SweepPlan(
        progress.status(now, waiting, storage=base.run_folder, reader_pod=reader),
        _claim(sweep, settings),
        [(_job(sweep, progress, index, settings), _previous_job(sweep, progress, index)) for index in missing],
        [job for job in going_on.values() if job["spec"].get("suspend", False) != suspend],
    )


def _claim(sweep: StoredSweep, settings: Settings) -> Json | None:
    storage = sweep.model.spec.job.storage or Storage()
    if storage.url or storage.claim_name:
        return None
    manifest = claim(sweep.base, settings)
    manifest["metadata"]["labels"] |= sweep.own_labels
    manifest["metadata"]["ownerReferences"] = [sweep.owner] if storage.delete_with_job else []
    return manifest


def _job(sweep: StoredSweep, progress: SweepProgress, index: int, settings: Settings) -> Json:
    trial, folder, storage = progress.trials[index], sweep.base.run_folder, sweep.model.spec.job.storage or Storage()

    def folder_of(name: str) -> str:
        return f"{folder.folder}/{TRIALS_FOLDER}/{name}" if folder else trial_url(str(storage.url), name)

    document = progress.job_of(index, folder_of).document(defaults=False)
    spec = {"image": sweep.status.default_image} | document["spec"]
    if folder:
        spec["storage"] = {"claimName": folder.claim_name, "folder": folder_of(trial.name)}
        shared = (storage.access_mode or settings.job_defaults.storage.access_mode) == "ReadWriteMany"
        if not (shared or storage.claim_name) and spec.get("learner", {}).get("replicas", 1) == 1:
            spec["learner"] = merge({"template": _on_one_node(sweep)}, spec.get("learner", {}))
    metadata = {
        "name": sweep.job_name(index, trial.launches),
        "namespace": sweep.metadata["namespace"],
        "labels": sweep.metadata.get("labels", {}) | sweep.own_labels | {labels.TRIAL: trial.name},
        "ownerReferences": [sweep.owner],
    }
    return document | {"metadata": metadata, "spec": spec}


def _previous_job(sweep: StoredSweep, progress: SweepProgress, index: int) -> str | None:
    launches = progress.trials[index].launches
    return sweep.job_name(index, launches - 1) if launches > 1 else None


def _on_one_node(sweep: StoredSweep) -> Json:
    """A ReadWriteOnce volume is attached to one node at a time, so the learners that share it must meet there."""
    own = {labels.SWEEP_UID: sweep.metadata["uid"]}
    term = {
        "labelSelector": {"matchLabels": own | {labels.ROLE: Role.LEARNER}},
        "topologyKey": "kubernetes.io/hostname",
    }
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return {"metadata": {"labels": own}, "spec": {"affinity": affinity}}
