"""`rollcast retry`: continues a job that has failed on a cluster."""

import json

from rollcast.cli.cluster_options import Context, Name, Namespace, Watch, kubectl_for
from rollcast.kube.kubectl import JOBS, ClusterError, Json
from rollcast.spec import labels


def retry(name: Name, watch: Watch = False, namespace: Namespace = None, context: Context = None) -> None:
    """Continue a failed job from its last checkpoint, or one that succeeded before its steps were raised."""
    with kubectl_for(namespace, context) as kubectl:
        job = kubectl.job(name)
        if refusal := _refusal(job):
            raise ClusterError(refusal)
        annotations = {labels.RETRY: job["status"]["completionTime"]}
        patch = {"metadata": {"uid": job["metadata"]["uid"], "annotations": annotations}}
        kubectl.run("patch", JOBS, name, "--type=merge", f"--patch={json.dumps(patch)}")
        print(f"{name} runs again" + ", from its last checkpoint" * ("training" in job["spec"]), flush=True)
        if watch:
            from rollcast.cli.watching import watch_until_done

            watch_until_done(kubectl, job)


def _refusal(job: Json) -> str | None:
    name, status = job["metadata"]["name"], job.get("status", {})
    if sweep := job["metadata"].get("labels", {}).get(labels.SWEEP):
        return f"{name} is a trial of the sweep {sweep}, whose decisions rest on how it ended"
    if "completionTime" not in status:
        return f"{name} has not failed: it is {status.get('phase', 'Pending').lower()}"
    if status["reason"] == "InvalidSpec":
        return f"{name} is not valid, so it would fail again; submit a corrected job"
    steps = job["spec"].get("training", {}).get("steps", 0)
    if status["phase"] == "Succeeded" and status["progress"]["steps"] >= steps:
        return f"{name} has succeeded" + ". To train on, raise its spec.training.steps first" * bool(steps)
    return None
