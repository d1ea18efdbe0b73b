"""Pins a job's default image, so that upgrading the chart never gives one job pods of two releases.

A role that names no image gets the chart's default. The default as it was when the job started is saved in
`status.defaultImage`, and every later pod is made from that. Release 0.1.0 saved none, so for the jobs that it started
the image is recovered from what it left behind.

Redis's image is not pinned. Redis holds only soft state, and every release works with every supported version of it.
"""

import json
from collections.abc import Sequence

from rollcast.lifecycle.components import Role, role_spec
from rollcast_operator.jobs import StoredJob
from rollcast_operator.manifests.layers import main_container, spec_hash, uses_default_image
from rollcast_operator.observe import Pod


def choose_default_image(job: StoredJob, pods: Sequence[Pod], chart_default: str) -> tuple[str, str | None]:
    """Returns the image for the job's roles that name none, and a warning if that image is only a guess."""
    if job.status.default_image:
        return job.status.default_image, None
    if not job.status.components:  # The job has not started. It may have been created suspended.
        return chart_default, None
    if image := _recover_default_image(job, pods):
        return image, None
    is_needed = any(uses_default_image(job, role) and role_spec(job.model, role).replicas for role in Role)
    if job.status.finished or not is_needed:
        return chart_default, None
    return chart_default, (
        f"the default image that this job started with is not known, so its next pods get {chart_default}; "
        "set spec.image to choose another"
    )


def _recover_default_image(job: StoredJob, pods: Sequence[Pod]) -> str | None:
    """The default image of a job that was started without a pin, or None if there is no trace of it."""
    hashes: dict[str, str] = {role: spec_hash(job, role) for role in Role if uses_default_image(job, role)}
    # If the pods already differ, a live learner's image wins, because the learner writes the checkpoints.
    candidates = sorted(
        (pod for pod in pods if pod.role in hashes and pod.image),
        key=lambda pod: (pod.exit is None, pod.role == Role.LEARNER, pod.created, pod.name),
        reverse=True,
    )
    reader_image = _reader_image(job) if Role.LEARNER in hashes else None
    # A pod that was made from an earlier spec may have an image that the job named at the time.
    if image := next((pod.image for pod in candidates if pod.spec_hash == hashes[pod.role]), None):
        # An admission webhook may have moved the pod's image to a mirror, and would move it again if it were pinned in
        # that form. The reader's spec has never been through admission.
        return reader_image if reader_image and _is_rewrite_of(image, reader_image) else image
    return reader_image or next((pod.image for pod in candidates if pod.started), None)


def _reader_image(job: StoredJob) -> str | None:
    """The image in `status.readerPod`, which is the one that the previous operator would have given the learner."""
    image = main_container(json.loads(job.status.reader_pod or "{}")).get("image")
    return image if isinstance(image, str) else None


def _is_rewrite_of(image: str, original: str) -> bool:
    """Whether `image` may be `original` in another registry, or with its tag resolved to a digest."""
    return _name_and_tag(image) == _name_and_tag(original) and original.partition("@")[2] in (
        "",
        image.partition("@")[2],
    )


def _name_and_tag(image: str) -> str:
    """An image reference without its registry, path and digest: `runtime:1` for `example.org/runtime:1@sha256:0`."""
    return image.partition("@")[0].rpartition("/")[2]
