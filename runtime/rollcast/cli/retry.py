"""`rollcast retry`: continues a job that has failed on a cluster."""

import json
import math

from rollcast.cli.cluster_options import Context, Name, Namespace, Watch, kubectl_for
from rollcast.kube.kubectl import JOBS, ClusterError, Json, Kubectl
from rollcast.spec import labels

_NEW_JOB = "To train on, submit a new job with the same storage"


def retry(name: Name, watch: Watch = False, namespace: Namespace = None, context: Context = None) -> None:
    """Continue a failed job from its last checkpoint, or one that succeeded before its steps were raised."""
    with kubectl_for(namespace, context) as kubectl:
        job = kubectl.job(name)
        if refusal := _refusal(kubectl, job):
            raise ClusterError(refusal)
        annotations = {labels.RETRY: job["status"]["completionTime"]}
        patch = {"metadata": {"uid": job["metadata"]["uid"], "annotations": annotations}}
        kubectl.run("patch", JOBS, name, "--type=merge", f"--patch={json.dumps(patch)}")
        print(f"{name} runs again" + ", from its last checkpoint" * ("training" in job["spec"]), flush=True)
        if watch:
            from rollcast.cli.watching import watch_until_done

            watch_until_done(kubectl, job)


def _refusal(kubectl: Kubectl, job: Json) -> str | None:
    name, status = job["metadata"]["name"], job.get("status", {})
    if sweep := job["metadata"].get("labels", {}).get(labels.SWEEP):
        return f"{name} is a trial of the sweep {sweep}, whose decisions rest on how it ended"
    if "completionTime" not in status:
        return f"{name} has not failed: it is {status.get('phase', 'Pending').lower()}"
    if status["reason"] == "InvalidSpec":
        return f"{name} is not valid, so it would fail again; submit a corrected job"
    if status["phase"] == "Succeeded" and (done := _why_done(job["spec"].get("training"), status["progress"])):
        return f"{name} {done}"
    claim = status.get("storage", {}).get("claimName")
    if claim and status["progress"]["steps"] and kubectl.lacks_claim(claim):
        return f"the claim {claim}, with the checkpoints of {name}, has been deleted; submit a new job"
    return None


def _why_done(training: Json | None, progress: Json) -> str | None:
    """Why a job that has succeeded would do nothing more, or None if its steps have been raised since."""
    if training is None:
        return "has succeeded"
    goal = training.get("evaluation", {}).get("stopAtReturn")
    if goal is not None and progress.get("evalReturn", -math.inf) >= goal:
        return f"has succeeded by reaching its stopAtReturn. {_NEW_JOB}"
    if progress["steps"] >= training.get("stopAtSteps", math.inf):
        return f"has succeeded by reaching its stopAtSteps. {_NEW_JOB}"
    if progress["steps"] >= training["steps"]:
        return "has succeeded. To train on, raise its spec.training.steps first"
    return None
