"""Builds a job's pods: those of its components, its Redis, and the one through which `rollcast fetch` reads."""

import json
import re
from enum import StrEnum

from rollcast.lifecycle import launch, variables
from rollcast.lifecycle.components import Component, Role, role_spec
from rollcast.lifecycle.reports import MAX_REPORT_BYTES
from rollcast.spec import labels
from rollcast_operator.jobs import REDIS, StoredJob
from rollcast_operator.manifests.code import code_layer, with_code_setup
from rollcast_operator.manifests.layers import (
    JOB_ANNOTATION,
    build_pod,
    items_of,
    literal,
    main_container,
    mount,
    role_pod,
    scheduling_spec,
    uses_default_image,
    with_container,
)
from rollcast_operator.manifests.merge import merge
from rollcast_operator.settings import Json, Settings

REDIS_PORT = 6379
METRICS_PORT = 9478

ALL_LOGS_BYTES, MIN_LOG_BYTES, MAX_LOG_BYTES = 32 * 2**20, 16 * 2**10, 4 * 2**20
"""The components share the first among them, within the other two. Rotation can keep twice as much."""

_TERMINATION_LOG = "/dev/termination-log"
# The kubelet divides this evenly among the termination messages of a pod's containers.
_ALL_TERMINATION_BYTES = 12 * 2**10
# It must run in any image with Python, whichever release of Rollcast that has, if any.
_UNDER_MONITOR = """import os, signal, sys
try: from rollcast.pod.monitor import fork_monitor
except ImportError: pass
else: fork_monitor()
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
try: os.execvp(sys.argv[1], sys.argv[1:])
except OSError as error: sys.exit("cannot run %s: %s" % (sys.argv[1], error.strerror))"""
_CLAIM_DIR = "/rollcast/claim"
READER_RESOURCES = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}}
_READER_SECONDS = 3600
_READER_KEEPS = ("image", "imagePullPolicy", "securityContext")


class SecretKeys(StrEnum):
    """The keys of a job's Secret."""

    TOKEN = "token"
    REDIS_URL = "redis-url"
    REDIS_CONFIG = "redis.conf"


def component_pod(job: StoredJob, component: Component, incarnation: int, settings: Settings) -> Json:
    """The pod of one incarnation of a learner, an actor or an evaluator.

    The job may be pinned to the image of an earlier release, which must understand the command, the variables and the
    job file that it gets here.
    """
    role = role_spec(job.model, component.role)
    environment = _environment(job, component, incarnation)
    command = [literal(word) for word in _command(job, component)]
    container = {
        **_base_container(job, settings),
        "command": command,
        # A user's own programs have no `training.threads`, and their libraries would count the node's cores.
        "env": merge([{"name": name, "value": "1"} for name in launch.THREAD_VARIABLES], environment, "env"),
        "ports": [{"name": "metrics", "containerPort": METRICS_PORT}] if role.command is None else [],
    }
    pod = with_container(container)
    # The runtime's own /dev/shm has 64 MB, which torch's shared tensors outgrow.
    pod = merge(pod, mount("shm", "/dev/shm", {"emptyDir": {"medium": "Memory"}}))
    pod = merge(pod, mount("tmp", "/tmp", {"emptyDir": {}}))
    pod = merge(pod, code_layer(job))
    if role.command is None and settings.scrape_annotations:
        pod["metadata"] = {"annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": str(METRICS_PORT)}}
    fixed = {"env": environment, "terminationMessagePath": _TERMINATION_LOG}
    required = with_container(fixed | ({"command": command} if role.command else {}))
    if component.role is Role.LEARNER:
        # The job file is an annotation of the pod, so it shows the job as of this start and needs no ConfigMap.
        item = {"path": "job.json", "fieldRef": {"fieldPath": f"metadata.annotations['{JOB_ANNOTATION}']"}}
        required = merge(required, mount("job", "/rollcast/job", {"downwardAPI": {"items": [item]}}))
        if component.is_lead_learner:
            required = merge(merge(required, _run_folder(job, read_only=False)), _lead_learners_access(job))
        required["metadata"] = {"annotations": {JOB_ANNOTATION: json.dumps(_job_file(job))}}
    required["spec"]["restartPolicy"] = "Never"
    pod = build_pod(job, component.role, component.name, incarnation, settings, pod, required)
    return _with_termination_limit(with_code_setup(job, pod))


def _base_container(job: StoredJob, settings: Settings) -> Json:
    """The image and the resources of a component whose role gives none."""
    defaults = settings.job_defaults
    return {
        "image": job.model.spec.image or job.status.default_image or defaults.image,
        "imagePullPolicy": job.model.spec.image_pull_policy or defaults.image_pull_policy,
        "resources": defaults.resources,
    }


def _command(job: StoredJob, component: Component) -> list[str]:
    """The built-in program starts its monitor itself. A user's is started under one, if its image surely has Python."""
    command = launch.command(job.model, component.role)
    if role_spec(job.model, component.role).command is None or _log_bytes(job, component) is None:
        return command
    if re.fullmatch(r"(.*/)?python(3[.0-9]*)?", command[0]):
        return [command[0], "-I", "-c", _UNDER_MONITOR, *command]
    return ["python", "-I", "-c", _UNDER_MONITOR, *command] if uses_default_image(job, component.role) else command


def _log_bytes(job: StoredJob, component: Component) -> int | None:
    """How much of the component's log is kept, or None if its pod needs no monitor."""
    spec = job.model.spec
    if not (spec.training or job.run_folder):
        return 0 if component.is_lead_learner else None
    actors = spec.actor.autoscale.max if spec.actor.autoscale else spec.actor.replicas
    share = ALL_LOGS_BYTES // (spec.learner.replicas + actors + spec.evaluator.replicas)
    return min(max(share, MIN_LOG_BYTES), MAX_LOG_BYTES)


def _job_file(job: StoredJob) -> Json:
    """An earlier release refuses the fields added since, so this leaves out defaults, and what only we read."""
    document = job.model.document(defaults=False)
    document["spec"].pop("priorityClassName", None)
    document["spec"].get("storage", {}).pop("ttlSeconds", None)
    document["spec"].get("actor", {}).pop("autoscale", None)
    if job.invalid and job.model.spec.training:
        document["spec"]["training"] = job.invalid[1]
    return document


def _with_termination_limit(pod: Json) -> Json:
    containers = len(items_of(pod["spec"])) + len(items_of(pod["spec"], "initContainers"))
    if (limit := _ALL_TERMINATION_BYTES // max(containers, 1)) < MAX_REPORT_BYTES:
        main = main_container(pod["spec"])
        main["env"] = merge(main.get("env"), [{"name": variables.TERMINATION_BYTES, "value": str(limit)}], "env")
    return pod


def redis_pod(job: StoredJob, incarnation: int, settings: Settings) -> Json:
    """The pod of one incarnation of the job's Redis."""
    defaults = settings.job_defaults.redis
    container = {
        "image": defaults.image,
        "command": ["redis-server", f"/rollcast/config/{SecretKeys.REDIS_CONFIG}"],
        "ports": [{"name": REDIS, "containerPort": REDIS_PORT}],
        "resources": defaults.resources,
    }
    source = {"secretName": job.group, "items": [{"key": SecretKeys.REDIS_CONFIG, "path": SecretKeys.REDIS_CONFIG}]}
    pod = merge(with_container(container), mount("config", "/rollcast/config", {"secret": source}))
    # With this policy, the kubelet restarts Redis even while no operator runs.
    return build_pod(
        job, REDIS, f"{job.name}-{REDIS}", incarnation, settings, pod, {"spec": {"restartPolicy": "Always"}}
    )


def reader_pod(job: StoredJob, settings: Settings) -> Json:
    """The spec of a pod that only mounts the run folder, with the learner's image, user and tolerations."""
    learner = role_pod(job, Role.LEARNER, settings, with_container(_base_container(job, settings)))["spec"]
    container = {field: value for field, value in main_container(learner).items() if field in _READER_KEEPS}
    container["command"] = ["python", "-c", f"import time; time.sleep({_READER_SECONDS})"]
    container["resources"] = READER_RESOURCES
    fields = ("securityContext", "imagePullSecrets", "serviceAccountName", "nodeSelector", "tolerations")
    return {
        **{field: learner[field] for field in fields if learner.get(field)},
        **merge(with_container(container), _run_folder(job, read_only=True))["spec"],
        "automountServiceAccountToken": False,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
    }


def role_specs(job: StoredJob, settings: Settings) -> dict[str, Json]:
    """The spec of a new pod of each role and of Redis, as far as it matters to a scheduler and to a quota."""
    base = with_container(_base_container(job, settings))
    pods: dict[str, Json] = {role: with_code_setup(job, role_pod(job, role, settings, base)) for role in Role}
    return {role: scheduling_spec(pod["spec"]) for role, pod in (pods | {REDIS: redis_pod(job, 0, settings)}).items()}


def _environment(job: StoredJob, component: Component, incarnation: int) -> list[Json]:
    values = launch.environment(job.model, component, incarnation, job.group)
    values |= {variables.METRICS_PORT: str(METRICS_PORT), variables.TERMINATION_LOG: _TERMINATION_LOG}
    values[variables.ENCRYPTION] = job.model.spec.encryption
    if (log_bytes := _log_bytes(job, component)) is not None:
        values[variables.LOG_BYTES] = str(log_bytes)
    if component.is_lead_learner and job.model.spec.storage and job.model.spec.storage.url:
        values[variables.LOG_URL] = job.model.spec.storage.url
    if component.role is Role.LEARNER:
        values[variables.JOB_FILE] = "/rollcast/job/job.json"
        if component.is_lead_learner and (job.model.spec.training or job.run_folder):
            values[variables.RUN_DIR] = labels.RUN_DIR
        if component.is_lead_learner and _forks_on_its_claim(job):
            values[variables.CLAIM_DIR] = _CLAIM_DIR
    registry = job.external_redis.document() if job.external_redis else {"name": job.group, "key": SecretKeys.REDIS_URL}
    sources = {
        variables.HOST: {"fieldRef": {"fieldPath": "status.podIP"}},
        variables.REGISTRY: {"secretKeyRef": registry},
        variables.TOKEN: {"secretKeyRef": {"name": job.group, "key": SecretKeys.TOKEN}},
    }
    literals: list[Json] = [{"name": name, "value": literal(value)} for name, value in values.items()]
    return literals + [{"name": name, "valueFrom": source} for name, source in sources.items()]


def _forks_on_its_claim(job: StoredJob) -> bool:
    training, storage = job.model.spec.training, job.model.spec.storage
    return bool(training and training.fork and storage and storage.claim_name)


def _lead_learners_access(job: StoredJob) -> Json:
    """A layer with the credentials of the bucket and the trackers, and with the claim that holds a fork's parent."""
    names = [one.credentials_secret for one in (job.model.spec.storage, job.model.spec.tracking) if one]
    fields: Json = {"envFrom": [{"secretRef": {"name": name}} for name in dict.fromkeys(names) if name]}
    if _forks_on_its_claim(job):
        fields["volumeMounts"] = [{"name": "rollcast-run", "mountPath": _CLAIM_DIR, "readOnly": True}]
    return with_container({name: value for name, value in fields.items() if value})


def _run_folder(job: StoredJob, *, read_only: bool) -> Json:
    """A layer that mounts the run folder."""
    storage = job.model.spec.storage
    if storage and storage.url:  # The bucket has the copy that lasts, so the learner is bound to no node.
        return mount("run", labels.RUN_DIR, {"emptyDir": {}})
    if job.run_folder is None:
        return {}
    source = {"persistentVolumeClaim": {"claimName": job.run_folder.claim_name}}
    return mount("run", labels.RUN_DIR, source, subPath=job.run_folder.folder, readOnly=read_only)
