"""Gives a component's pod the user's code: a ConfigMap, or a bundle and packages that an init container prepares."""

import json

from rollcast.lifecycle.components import Role, role_spec
from rollcast.spec import labels
from rollcast_operator.jobs import StoredJob
from rollcast_operator.manifests.layers import items_of, literal, main_container, mount, with_container
from rollcast_operator.manifests.merge import merge
from rollcast_operator.settings import Json

_CODE_DIR, _PACKAGES_DIR, _PARTS_DIR = "/rollcast/code", "/rollcast/packages", "/rollcast/bundle"
_INHERITED = ("image", "imagePullPolicy", "env", "envFrom", "resources", "securityContext", "volumeMounts")


def code_layer(job: StoredJob) -> Json:
    """A layer that mounts the job's code as the working directory, and its packages."""
    code, layer = job.model.spec.code, dict[str, object]()
    if code and (code.config_map or code.bundle):
        source = {"configMap": {"name": code.config_map}} if code.config_map else {"emptyDir": {}}
        layer = merge(mount("code", _CODE_DIR, source, readOnly=True), with_container({"workingDir": _CODE_DIR}))
    if code and code.requirements:
        layer = merge(layer, mount("packages", _PACKAGES_DIR, {"emptyDir": {}}, readOnly=True))
    return layer


def with_code_setup(job: StoredJob, pod: Json) -> Json:
    """Adds the init container to a finished pod. It copies the main one, so pip sees the same Python and index."""
    code, spec = job.model.spec.code, dict(pod["spec"])
    if not (code and (code.bundle or code.requirements)):
        return pod
    main = main_container(spec)
    setup = {field: main[field] for field in _INHERITED if field in main}
    arguments = [literal(json.dumps(code.document())), _PARTS_DIR, _CODE_DIR, _PACKAGES_DIR]
    setup |= {
        "name": labels.CODE_CONTAINER,
        "command": ["python", "-I", "-m", "rollcast.pod.setup", *arguments],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    own = {"rollcast-packages": _PACKAGES_DIR} | ({"rollcast-code": _CODE_DIR} if code.bundle else {})
    mounts = [
        {"name": one["name"], "mountPath": own[one["name"]]}
        for one in items_of(spec, "volumes")
        if one.get("name") in own
    ]
    if code.bundle and code.bundle.parts:
        mounts.append({"name": "rollcast-bundle", "mountPath": _PARTS_DIR})
        sources = [{"configMap": {"name": name}} for name in code.bundle.config_maps]
        spec["volumes"] = [*items_of(spec, "volumes"), {"name": "rollcast-bundle", "projected": {"sources": sources}}]
    setup = merge(setup, {"volumeMounts": mounts} | (_bucket_access(job) if code.bundle and code.bundle.url else {}))
    spec["initContainers"] = [*items_of(spec, "initContainers"), setup]
    if code.requirements:
        given = [one["value"] for one in items_of(main, "env") if one.get("name") == "PYTHONPATH" and one.get("value")]
        path = {"env": [{"name": "PYTHONPATH", "value": ":".join(map(str, [*given, _PACKAGES_DIR]))}]}
        spec["containers"] = [merge(one, path) if one is main else one for one in spec["containers"]]
    return pod | {"spec": spec}


def _bucket_access(job: StoredJob) -> Json:
    """The learner's settings for the bucket. In any other pod, only the init container gets them."""
    storage, variables = job.model.spec.storage, role_spec(job.model, Role.LEARNER).env
    secrets = [{"secretRef": {"name": storage.credentials_secret}}] if storage and storage.credentials_secret else []
    env = [{"name": one.name, "value": literal(one.value)} for one in variables if one.name.startswith("AWS_")]
    return {"env": env, "envFrom": secrets}
