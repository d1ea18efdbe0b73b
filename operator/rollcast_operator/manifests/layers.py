"""Builds a pod in layers: the defaults, the role's template, the role's own fields, and what Rollcast requires."""

import hashlib
import json

from rollcast.lifecycle.components import Role, role_spec
from rollcast.spec import labels
from rollcast.spec.crd import EDITABLE_TRAINING_FIELDS
from rollcast.spec.kubernetes import Container, Redis
from rollcast_operator.jobs import REDIS, StoredJob
from rollcast_operator.manifests.merge import merge
from rollcast_operator.settings import Json, Settings

SPEC_HASH = "rollcast.dev/spec-hash"
SETTINGS_HASH = "rollcast.dev/settings-hash"
JOB_ANNOTATION = "rollcast.dev/job-file"

_OPERATORS_SETTINGS = {"learner_timeout_seconds", "max_rejoin_times", "remove_failed_containers"}
_DEFAULT_REDIS = Redis()
_SCHEDULING_FIELDS = (
    *("nodeSelector", "affinity", "tolerations", "priorityClassName", "runtimeClassName"),
    *("resources", "overhead", "activeDeadlineSeconds"),
)
_CONTAINER_FIELDS = ("name", "image", "resources", "restartPolicy")
_RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def spec_hash(job: StoredJob, role: str) -> str:
    """A hash of what the job itself says about a role's pods. It ignores the chart, so an upgrade replaces no pod."""
    spec = job.model.spec
    own = {
        name: value
        for name, value in spec_of_role(job, role).document().items()
        if name not in ("replicas", "autoscale")
    }
    shared = [spec.image, spec.image_pull_policy] if role != REDIS else []
    parts: list[object] = [own, shared, [secret.name for secret in spec.image_pull_secrets or ()]]
    return short_hash([*parts, spec.priority_class_name] if spec.priority_class_name else parts)


def settings_hash(job: StoredJob, role: str) -> str:
    """A hash of the editable settings that a role's program reads once, as it starts."""
    if role == REDIS:
        return ""
    spec = job.model.spec
    parts: list[object] = [spec.fault_tolerance.model_dump(exclude=_OPERATORS_SETTINGS, exclude_defaults=True)]
    if role == Role.LEARNER:
        training = job.invalid[1] if job.invalid else spec.training.document(defaults=False) if spec.training else {}
        parts += [training.get(name) for name in ("steps", *EDITABLE_TRAINING_FIELDS)]
        parts += [
            spec.tracking and spec.tracking.document(defaults=False),
            spec.storage and spec.storage.credentials_secret,
        ]
    return short_hash(parts)


def short_hash(parts: list[object]) -> str:
    """A short hash of JSON values, which does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def literal(text: str) -> str:
    """Escapes a text for the kubelet, which expands $(NAME) and turns $$ into $."""
    return text.replace("$", "$$")


def uses_default_image(job: StoredJob, role: Role) -> bool:
    """Whether neither `spec.image`, nor the role, nor the role's template names an image for the role's pods."""
    own = role_spec(job.model, role)
    template = own.template.spec if own.template else None
    return not (job.model.spec.image or own.image or "image" in main_container(template or {}))


def spec_of_role(job: StoredJob, role: str) -> Container:
    """The part of the job's spec that describes a role, or its Redis."""
    return job.model.spec.redis or _DEFAULT_REDIS if role == REDIS else role_spec(job.model, Role(role))


def build_pod(
    job: StoredJob, role: str, name: str, incarnation: int, settings: Settings, pod: Json, required: Json
) -> Json:
    """Builds the whole manifest of one pod. The role's template can override `pod`, but not `required`."""
    metadata = job.metadata(f"{name}-{incarnation}")
    metadata["labels"] |= {labels.ROLE: role, labels.COMPONENT: name, labels.INCARNATION: str(incarnation)}
    metadata["annotations"] = {SPEC_HASH: spec_hash(job, role), "kubectl.kubernetes.io/default-container": "rollcast"}
    metadata["annotations"][SETTINGS_HASH] = settings_hash(job, role)
    pod = _merge_keeping_order(role_pod(job, role, settings, pod), required)
    return {"apiVersion": "v1", "kind": "Pod", **merge(pod, {"metadata": metadata})}


def role_pod(job: StoredJob, role: str, settings: Settings, pod: Json) -> Json:
    """What all pods of a role share: `pod`, with the chart's defaults below it and the role's own fields above it."""
    own, defaults = spec_of_role(job, role), settings.job_defaults
    pull_secrets = [secret.document() for secret in job.model.spec.image_pull_secrets or ()]
    common = {
        "automountServiceAccountToken": False,
        # Otherwise a Service named `redis` puts REDIS_PORT=tcp://... in every program's environment.
        "enableServiceLinks": False,
        # So that the program is not PID 1, which ignores SIGTERM unless it has a handler.
        "shareProcessNamespace": True,
        "securityContext": defaults.pod_security_context,
        "imagePullSecrets": merge(defaults.image_pull_secrets, pull_secrets, "imagePullSecrets"),
        "nodeSelector": defaults.node_selector,
        "tolerations": defaults.tolerations,
        "containers": [{"name": labels.CONTAINER, "terminationMessagePolicy": "FallbackToLogsOnError"}],
    }
    template = own.template.document() if own.template else {}
    given = [c for c in items_of(template.get("spec", {})) if c.get("name") == labels.CONTAINER]
    common |= {"priorityClassName": class_name} if (class_name := job.model.spec.priority_class_name) else {}
    shared = {"labels": defaults.pod_labels | job.shared_labels, "annotations": defaults.pod_annotations}
    pod = merge({"metadata": shared, "spec": common}, pod)
    if own.resources is not None or any("resources" in container for container in given):
        # A default request could be above the job's own limit.
        del pod["spec"]["containers"][0]["resources"]
    pod = merge(pod, template)

    fields = {field: value for field, value in own.document().items() if field in ("image", "resources")}
    pod = _merge_keeping_order(pod, with_container(fields))
    # The namespace's own defaults win, because its LimitRange may refuse ours.
    requests = {k: v for k, v in defaults.requests.items() if v and k not in job.container_defaults.get("requests", {})}
    if requests and role != REDIS and _has_no_resources(main_container(pod["spec"])) and "resources" not in pod["spec"]:
        pod = _merge_keeping_order(pod, with_container({"resources": {"requests": requests}}))
    return pod | {"spec": _with_safe_defaults(pod["spec"], defaults.node_loss_seconds)}


def _has_no_resources(container: Json) -> bool:
    resources = container.get("resources") or {}
    return isinstance(resources, dict) and not (resources.get("requests") or resources.get("limits"))


def _merge_keeping_order(pod: Json, layer: Json) -> Json:
    """Merges like `merge`, except that the `rollcast` container stays where the template put it."""
    spec = dict(layer.get("spec", {}))
    ours = spec.pop("containers", None)
    merged: Json = merge(pod, layer | {"spec": spec})
    for container in items_of(merged["spec"]):
        if ours and container.get("name") == labels.CONTAINER:
            container |= merge(container, ours[0])
    return merged


def _with_safe_defaults(spec: Json, node_loss_seconds: int) -> Json:
    """Makes sidecars pass the `restricted` Pod Security level too, and limits how long a pod stays on a lost node."""
    for container in [*items_of(spec), *items_of(spec, "initContainers")]:
        context = container.get("securityContext", {})
        if not (isinstance(context, dict) and context.get("privileged")):
            container["securityContext"] = merge(_RESTRICTED, context)
    # A toleration with no key tolerates every taint.
    tolerated = [
        t.get("key") or None for t in items_of(spec, "tolerations") if t.get("effect") in (None, "", "NoExecute")
    ]
    limits = [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": node_loss_seconds}
        for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
        if key not in tolerated and None not in tolerated
    ]
    return spec | {"tolerations": merge(limits, spec["tolerations"], "tolerations")}


def scheduling_spec(spec: Json) -> Json:
    """The parts of a pod's spec that matter to a scheduler and to a quota."""
    result = {field: spec[field] for field in _SCHEDULING_FIELDS if spec.get(field)}
    for kind in ("initContainers", "containers"):
        if containers := items_of(spec, kind):
            result[kind] = [{field: one[field] for field in _CONTAINER_FIELDS if field in one} for one in containers]
    return result


def mount(name: str, path: str, source: Json, **options: object) -> Json:
    """A layer that adds a volume and mounts it in the `rollcast` container."""
    pod = with_container({"volumeMounts": [{"name": f"rollcast-{name}", "mountPath": path, **options}]})
    pod["spec"]["volumes"] = [{"name": f"rollcast-{name}", **source}]
    return pod


def with_container(fields: Json) -> Json:
    """A layer that sets fields of the `rollcast` container."""
    return {"spec": {"containers": [{"name": labels.CONTAINER, **fields}]}}


def main_container(spec: Json) -> Json:
    """The `rollcast` container of a pod's spec, or an empty dict if it has none."""
    return next((container for container in items_of(spec) if container.get("name") == labels.CONTAINER), {})


def items_of(spec: Json, field: str = "containers") -> list[Json]:
    """The well-formed items of a list in a pod's spec. A user's template may have put anything there."""
    items = spec.get(field)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
