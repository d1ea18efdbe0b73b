"""The CustomResourceDefinitions, generated from the models, so that the API server refuses what `parse_job` does."""

from typing import Any

from pydantic import BaseModel

from rollcast.spec.cluster_status import ClusterStatus
from rollcast.spec.job import MAX_NAME_LENGTH, NAME_PATTERN, JobSpec, TrainingJob
from rollcast.spec.rules import RULES, split_path
from rollcast.spec.sweep import FIXED_SWEEP_FIELDS, MAX_SWEEP_NAME_LENGTH, Strategy, SweepSpec, TrainingSweep
from rollcast.spec.sweep_status import SweepStatus
from rollcast.spec.training import Training

Schema = dict[str, Any]

EDITABLE_TRAINING_FIELDS = ("checkpoint", "taskTimeoutSeconds", "waitForAllActors", "statusMetric", "spotChecks")
"""The fields of `spec.training` that do not affect the weights. Besides, `steps` can be raised."""
FIXED_FIELDS = (
    *(
        f"training.{f.alias}"
        for f in Training.model_fields.values()
        if f.alias not in (*EDITABLE_TRAINING_FIELDS, "steps")
    ),
    *(f"storage.{name}" for name in ("url", "size", "storageClassName", "accessMode", "claimName", "folder")),
    *("code", "encryption", "learner.replicas", "redis.urlSecret"),
)
"""The fields of `spec` that running components, or their checkpoints, depend on."""

_KEPT_KEYWORDS = {"type", "description", "enum", "pattern", "required"} | {
    bound + what for bound in ("min", "max") for what in ("imum", "Length", "Items", "Properties")
}
_COLUMNS = (
    ("Phase", "string", ".status.phase", 0),
    ("Reason", "string", ".status.reason", 0),
    ("Actors", "integer", ".spec.actor.replicas", 0),
    ("Ready", "integer", ".status.readyActors", 0),
    ("Steps", "integer", ".status.progress.steps", 0),
    ("Return", "number", ".status.progress.meanReturn", 0),
    ("Age", "date", ".metadata.creationTimestamp", 0),
    ("Priority", "integer", ".status.queue.priority", 1),
    ("Reproducible", "boolean", ".status.reproducible", 1),
    ("Message", "string", ".status.message", 1),
)
_SWEEP_COLUMNS = (
    ("Phase", "string", ".status.phase", 0),
    ("Reason", "string", ".status.reason", 0),
    ("Running", "integer", ".status.running", 0),
    ("Ended", "integer", ".status.ended", 0),
    ("Failed", "integer", ".status.failed", 0),
    ("Best", "string", ".status.best.name", 0),
    ("Score", "number", ".status.best.meanScore", 0),
    *(column for column in _COLUMNS if column[0] in ("Age", "Reproducible", "Message")),
)


def definition() -> Schema:
    """Returns the whole CustomResourceDefinition of TrainingJob."""
    scale = {
        "specReplicasPath": ".spec.actor.replicas",
        "statusReplicasPath": ".status.actors",
        "labelSelectorPath": ".status.selector",
    }
    parts = {"spec": spec_schema(), "status": status_schema()}
    return _definition(TrainingJob, "tj", MAX_NAME_LENGTH, parts, _COLUMNS, {"scale": scale})


def sweep_definition() -> Schema:
    """Returns the whole CustomResourceDefinition of TrainingSweep."""
    parts = {"spec": sweep_spec_schema(), "status": sweep_status_schema()}
    return _definition(TrainingSweep, "tsw", MAX_SWEEP_NAME_LENGTH, parts, _SWEEP_COLUMNS, {})


def _definition(
    model: type[BaseModel],
    short_name: str,
    name_length: int,
    parts: Schema,
    columns: tuple[tuple[str, str, str, int], ...],
    subresources: Schema,
) -> Schema:
    name = {"type": "string", "maxLength": name_length, "pattern": NAME_PATTERN}
    schema = {
        "description": model.__doc__,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object", "properties": {"name": name}},
            **parts,
        },
    }
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}, **subresources},
        "additionalPrinterColumns": [
            dict(zip(("name", "type", "jsonPath", "priority"), column, strict=True)) for column in columns
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    singular = model.__name__.lower()
    names = {"kind": model.__name__, "plural": f"{singular}s", "singular": singular, "shortNames": [short_name]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Without this, `helm uninstall` would delete the definition, and every job with it.
        "metadata": {"name": f"{singular}s.rollcast.dev", "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {"group": "rollcast.dev", "scope": "Namespaced", "names": names, "versions": [version]},
    }


def spec_schema() -> Schema:
    """Returns the OpenAPI schema of `spec`, with its defaults and its CEL rules."""
    spec = _structural_schema(JobSpec, defaults=True)
    _add_job_rules(spec)
    message = "cannot change; submit a new job"
    _fix_fields(spec, FIXED_FIELDS, message)
    _add_validation(spec, "has(self.training) == has(oldSelf.training)", message, "training")
    # Without `training`, it is the presence of `storage` that gives a job its claim.
    _add_validation(spec, "has(self.training) || has(self.storage) == has(oldSelf.storage)", message, "storage")
    _add_validation(_schema_at(spec, "training.steps"), "self >= oldSelf", "can be raised, but not lowered")
    return spec


def sweep_spec_schema() -> Schema:
    """Returns the OpenAPI schema of a sweep's `spec`. The operator checks its parameters, which no schema can."""
    spec, names = _structural_schema(SweepSpec, defaults=True), Strategy.model_fields
    _add_job_rules(spec["properties"]["job"])
    one = " + ".join(f"(has(self.{name}) ? 1 : 0)" for name in names) + " == 1"
    _add_validation(spec["properties"]["strategy"], one, f"needs exactly one of {', '.join(names)}")
    _fix_fields(spec, FIXED_SWEEP_FIELDS, "cannot change; submit a new sweep")
    return spec


def status_schema() -> Schema:
    """Returns the OpenAPI schema of `status`."""
    status = _status_schema(ClusterStatus)
    # Otherwise managedFields lists every field of every component, which doubles a large job's size.
    for name in ("components", "restarts"):
        status["properties"][name]["x-kubernetes-map-type"] = "atomic"
    return status


def sweep_status_schema() -> Schema:
    """Returns the OpenAPI schema of a sweep's `status`."""
    return _status_schema(SweepStatus)


def _status_schema(model: type[BaseModel]) -> Schema:
    status = _structural_schema(model, defaults=False)
    status["properties"]["conditions"] |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    return status


def _add_job_rules(spec: Schema) -> None:
    for rule in RULES:
        if rule.cel:
            _add_validation(_schema_at(spec, rule.on), rule.cel, rule.message, rule.field)


def _fix_fields(spec: Schema, paths: tuple[str, ...], message: str) -> None:
    for path in paths:
        _add_validation(field := _schema_at(spec, path), "self == oldSelf", message)
        if "default" not in field:  # A rule on a field is skipped when the field comes or goes, so `spec` has one.
            optional = path.replace(".", ".?")
            _add_validation(spec, f"self.?{optional}.hasValue() == oldSelf.?{optional}.hasValue()", message, path)


def _schema_at(schema: Schema, path: str) -> Schema:
    for step in split_path(path):
        schema = schema["items"] if step == "[]" else schema["properties"][step]
    return schema


def _add_validation(schema: Schema, rule: str, message: str, field: str = "") -> None:
    where = {"fieldPath": f".{field}"} if field else {}
    schema.setdefault("x-kubernetes-validations", []).append({"rule": rule, "message": message, **where})


def _structural_schema(model: type[BaseModel], *, defaults: bool) -> Schema:
    """Pydantic's JSON Schema in the subset that Kubernetes takes: no references, no unions and no nulls."""
    root = model.model_json_schema()

    def convert(node: Schema) -> Schema:
        if not node:  # It may be any value.
            return {"x-kubernetes-preserve-unknown-fields": True, "nullable": True}
        if "$ref" in node:
            return convert(root["$defs"][node["$ref"].rpartition("/")[2]] | _without(node, "$ref"))
        options = [option for option in node.get("anyOf") or node.get("oneOf") or () if option.get("type") != "null"]
        if len(options) == 1:
            return convert(options[0] | _without(node, "anyOf", "oneOf"))
        result = {key: value for key, value in node.items() if key in _KEPT_KEYWORDS}
        if "description" in node:
            result["description"] = " ".join(node["description"].split())  # kubectl wraps lines itself.
        if defaults and node.get("default") is not None:
            result["default"] = _as_stored(node["default"])
        if "const" in node:
            result["enum"] = [node["const"]]
        if "exclusiveMinimum" in node:
            result |= {"minimum": node["exclusiveMinimum"], "exclusiveMinimum": True}
        if "maxLength" in node:
            result.setdefault("pattern", r"^[^\x00]*$")
        if "items" in node:
            result["items"] = convert(node["items"])
        if "properties" in node:
            result["properties"] = {name: convert(field) for name, field in node["properties"].items()}
        if isinstance(node.get("additionalProperties"), dict):
            result["additionalProperties"] = convert(node["additionalProperties"])
        elif options or node.get("additionalProperties"):
            # A schedule is a number or an object, which a CRD cannot say. The operator checks those.
            result["x-kubernetes-preserve-unknown-fields"] = True
        return result

    return convert(root)


def _without(node: Schema, *keys: str) -> Schema:
    return {key: value for key, value in node.items() if key not in keys}


def _as_stored(value: Any) -> Any:
    """A default as the API server would store it: no nulls, and whole numbers as integers."""
    if isinstance(value, dict):
        return {key: _as_stored(item) for key, item in value.items() if item is not None}
    return int(value) if isinstance(value, float) and value.is_integer() else value
