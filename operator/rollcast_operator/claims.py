"""Looks after the claims that Rollcast has created, which outlive their jobs."""

import time

from rollcast.lifecycle.status import seconds_of, timestamp
from rollcast.spec import labels
from rollcast.spec.paths import job_spec_of
from rollcast_operator.api import CLAIM, POD, TRAINING_JOB, TRAINING_SWEEP, KubernetesApi
from rollcast_operator.jobs import StoredJob
from rollcast_operator.manifests.dependencies import CLAIM_TTL, claim
from rollcast_operator.settings import Json, Settings
from rollcast_operator.work_queue import JobKey

UNUSED_SINCE = "rollcast.dev/unused-since"


async def update_claim(api: KubernetesApi, job: StoredJob, settings: Settings) -> None:
    """Carries an edit of the job to its claim: the pod that reads it, its time to live, and `deleteWithJob`."""
    wanted = claim(job, settings)["metadata"]
    found = await api.get(CLAIM, job.namespace, wanted["name"])
    if found is None or (meta := found["metadata"]).get("labels", {}).get(labels.JOB_UID) != job.uid:
        return
    annotations = {CLAIM_TTL: None} | wanted["annotations"]
    storage = job.model.spec.storage
    if storage is None or storage.ttl_seconds is None:  # The chart's default is only for claims that began with one.
        annotations[CLAIM_TTL] = annotations[CLAIM_TTL] if CLAIM_TTL in meta.get("annotations", {}) else None
    others = [owner for owner in meta.get("ownerReferences", ()) if owner["uid"] != job.uid]
    owners = [*others, *wanted.get("ownerReferences", ())]
    is_same = all(meta.get("annotations", {}).get(name) == value for name, value in annotations.items())
    if not is_same or owners != meta.get("ownerReferences", []):
        changes = {"metadata": {"annotations": annotations, "ownerReferences": owners}}
        await api.patch(CLAIM, job.namespace, meta["name"], meta["uid"], changes)


class ClaimReconciler:
    """Deletes a claim whose time to live has passed, and lets the deletion of a claim finish."""

    def __init__(self, api: KubernetesApi, settings: Settings) -> None:
        self._api, self._settings = api, settings

    async def reconcile(self, key: JobKey) -> float | None:
        """Makes one pass over a claim. Returns the seconds until the next pass is due, or None if none is."""
        meta = (await self._api.get(CLAIM, *key) or {}).get("metadata", {})
        if meta.get("labels", {}).get(labels.MANAGED_BY) != "rollcast":
            return None
        resync, annotations = self._settings.resync_seconds, meta.get("annotations", {})
        if "deletionTimestamp" in meta:
            await self._delete_ended_pods(key)
            return resync
        if not annotations.get(CLAIM_TTL, "").isdecimal():
            return None
        since = None if await self._is_in_use(meta) else annotations.get(UNUSED_SINCE) or timestamp(time.time())
        left = seconds_of(since) + int(annotations[CLAIM_TTL]) - time.time() if since else resync
        if left <= 0:
            await self._api.delete(CLAIM, *key, uid=meta["uid"], resourceVersion=meta["resourceVersion"])
        elif since != annotations.get(UNUSED_SINCE):
            await self._api.patch(CLAIM, *key, meta["uid"], {"metadata": {"annotations": {UNUSED_SINCE: since}}})
        return min(max(left, 1), resync)

    async def _is_in_use(self, claim: Json) -> bool:
        for kind in (TRAINING_JOB, TRAINING_SWEEP):
            for one in await self._api.find(kind, claim["namespace"]):
                named = job_spec_of(one).get("storage", {}).get("claimName") == claim["name"]
                uses = named or one["metadata"]["uid"] == claim["labels"].get(labels.JOB_UID)
                completed = one.get("status", {}).get("completionTime")
                is_retried = completed and one["metadata"].get("annotations", {}).get(labels.RETRY) == completed
                if uses and (not completed or is_retried):
                    return True
        return False

    async def _delete_ended_pods(self, key: JobKey) -> None:
        """Kubernetes keeps a claim for as long as any pod names it, even one that is kept only for its log."""
        for pod in await self._api.find(POD, key.namespace, label_selector=f"{labels.ROLE}=learner,{labels.JOB_UID}"):
            claims = [
                volume.get("persistentVolumeClaim", {}).get("claimName") for volume in pod["spec"].get("volumes", ())
            ]
            if key.name in claims and pod.get("status", {}).get("phase") in ("Succeeded", "Failed"):
                await self._api.delete(POD, key.namespace, pod["metadata"]["name"], uid=pod["metadata"]["uid"])
