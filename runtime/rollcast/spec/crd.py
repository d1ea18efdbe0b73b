"""The CustomResourceDefinition, generated from the job model, so that the API server refuses what `parse_job` does."""

from functools import reduce
from typing import Any

from pydantic import BaseModel

from rollcast.spec.algorithms import ALGORITHMS
from rollcast.spec.cluster_status import ClusterStatus
from rollcast.spec.job import MAX_NAME_LENGTH, NAME_PATTERN, JobSpec, TrainingJob
from rollcast.spec.training import MAX_ROUND_STEPS
from rollcast.spec.validation import (
    ASYNC_RULE,
    LSTM_ALGORITHMS,
    LSTM_RULE,
    NEW_CLAIM_FIELDS,
    ONE_LEARNER,
    ROLES,
    SYNC_ONLY_ALGORITHMS,
)

Schema = dict[str, Any]

FIXED_FIELDS = ("training", "faultTolerance", "code", "storage", "encryption", "learner.replicas", "redis.urlSecret")
"""The fields of `spec` that running components, or their checkpoints, depend on."""

_KEPT = {"type", "description", "enum", "pattern", "required"} | {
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
    ("Reproducible", "boolean", ".status.reproducible", 1),
    ("Message", "string", ".status.message", 1),
)


def definition() -> Schema:
    name = {"type": "string", "maxLength": MAX_NAME_LENGTH, "pattern": NAME_PATTERN}
    schema = {
        "description": TrainingJob.__doc__,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object", "properties": {"name": name}},
            "spec": spec_schema(),
            "status": status_schema(),
        },
    }
    scale = {
        "specReplicasPath": ".spec.actor.replicas",
        "statusReplicasPath": ".status.actors",
        "labelSelectorPath": ".status.selector",
    }
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}, "scale": scale},
        "additionalPrinterColumns": [
            dict(zip(("name", "type", "jsonPath", "priority"), column, strict=True)) for column in _COLUMNS
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": "TrainingJob", "plural": "trainingjobs", "singular": "trainingjob", "shortNames": ["tj"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Without this, `helm uninstall` would delete the definition, and every job with it.
        "metadata": {"name": "trainingjobs.rollcast.dev", "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {"group": "rollcast.dev", "scope": "Namespaced", "names": names, "versions": [version]},
    }


def spec_schema() -> Schema:
    spec = _structural(JobSpec, defaults=True)
    fields = spec["properties"]
    training, storage = fields["training"], fields["storage"]
    for role in ROLES:
        rule = f"has(self.training) || self.{role}.replicas == 0 || has(self.{role}.command)"
        _require(spec, rule, "is required, because the job has no spec.training", f"{role}.command")
        variable = fields[role]["properties"]["env"]["items"]["properties"]["name"]
        _require(variable, "self != 'COMPONENT_NAME' && !self.startsWith('ROLLCAST_')", "is reserved: Rollcast sets it")
    rule = "!has(self.training) || self.actor.replicas > 0"
    _require(spec, rule, "should be at least 1 in a job with spec.training", "actor.replicas")
    rule = "self.faultTolerance.minimalPeers == 1 || self.faultTolerance.minimalPeers <= self.actor.replicas"
    _require(spec, rule, "is above spec.actor.replicas", "faultTolerance.minimalPeers")
    for path, reason in ONE_LEARNER.items():
        given = "self.encryption != 'none'" if path == "encryption" else f"self.?{path.replace('.', '.?')}.hasValue()"
        rule = f"self.learner.replicas == 1 || !({given})"
        _require(spec, rule, f"should be 1 with {path}: {reason}", "learner.replicas")
    _add_training_rules(training)
    _require(storage, "has(self.claimName) || !has(self.folder)", "needs claimName", "folder")
    for field, given in [*((f, f"has(self.{f})") for f in NEW_CLAIM_FIELDS), ("deleteWithJob", "self.deleteWithJob")]:
        message = "is for a new claim, so it does not go with claimName"
        _require(storage, f"!(has(self.claimName) && {given})", message, field)
    for field in (*NEW_CLAIM_FIELDS, "deleteWithJob", "claimName"):
        given = "self.deleteWithJob" if field == "deleteWithJob" else f"has(self.{field})"
        _require(storage, f"!(has(self.url) && {given})", "is for a claim, so it does not go with url", field)
    _require(storage, "has(self.url) || !has(self.credentialsSecret)", "needs url", "credentialsSecret")
    _require(spec, "has(self.training) || !self.?storage.?url.hasValue()", "needs spec.training", "storage.url")
    for path in FIXED_FIELDS:
        # A rule on a field is skipped when the field comes or goes, so `spec` has one for that.
        optional, message = path.replace(".", ".?"), "cannot change; submit a new job"
        _require(spec, f"self.?{optional}.hasValue() == oldSelf.?{optional}.hasValue()", message, path)
        _require(reduce(lambda node, name: node["properties"][name], path.split("."), spec), "self == oldSelf", message)
    return spec


def _add_training_rules(training: Schema) -> None:
    fields = training["properties"]
    _require(fields["env"], "has(self.id) != has(self.factory)", "needs exactly one of id and factory")
    _require(fields["env"], "!(self.batched && self.freshEachEpisode)", "does not go with batched", "freshEachEpisode")
    rule = " || ".join(["!has(self.network.lstm)", *(f"has(self.algorithm.{name})" for name in LSTM_ALGORITHMS)])
    _require(training, rule, LSTM_RULE, "network.lstm")
    for name in ("convolutions", "imageFeatures"):
        _require(fields["network"], f"!(has(self.custom) && has(self.{name}))", "does not go with custom", name)
    rule = " + ".join(f"(has(self.{name}) ? 1 : 0)" for name in ALGORITHMS) + " == 1"
    _require(fields["algorithm"], rule, f"needs exactly one of {', '.join(ALGORITHMS)}")
    rule = f"self.shards * self.envsPerShard * self.rolloutSteps <= {MAX_ROUND_STEPS}"
    _require(training, rule, f"shards x envsPerShard x rolloutSteps is above {MAX_ROUND_STEPS:,}")
    for name in SYNC_ONLY_ALGORITHMS:
        _require(training, f"self.mode == 'sync' || !has(self.algorithm.{name})", ASYNC_RULE, "mode")
    _require(training, "self.mode == 'sync' || self.policyLag == 0", "is for sync mode", "policyLag")
    rule = "self.mode == 'async' || !self.?evaluation.?everySeconds.hasValue()"
    _require(training, rule, "is for async mode", "evaluation.everySeconds")
    rule = "has(self.everySteps) || has(self.everySeconds)"
    _require(fields["evaluation"], rule, "needs everySteps, or in async mode everySeconds")
    rule = "self.sign != (has(self.min) || has(self.max))"
    _require(fields["rewardClip"], rule, "needs either sign: true, or min or max")
    _require(fields["rewardClip"], "!has(self.min) || !has(self.max) || self.min <= self.max", "has min above max")


def status_schema() -> Schema:
    status = _structural(ClusterStatus, defaults=False)
    fields = status["properties"]
    fields["conditions"] |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    # Otherwise managedFields lists every field of every component, which doubles a large job's size.
    for name in ("components", "restarts"):
        fields[name]["x-kubernetes-map-type"] = "atomic"
    return status


def _require(schema: Schema, rule: str, message: str, field: str | None = None) -> None:
    where = {"fieldPath": f".{field}"} if field else {}
    schema.setdefault("x-kubernetes-validations", []).append({"rule": rule, "message": message, **where})


def _structural(model: type[BaseModel], *, defaults: bool) -> Schema:
    """Pydantic's JSON Schema in the subset that Kubernetes takes: no references, no unions and no nulls."""
    root = model.model_json_schema()

    def convert(node: Schema) -> Schema:
        if "$ref" in node:
            return convert(root["$defs"][node["$ref"].rpartition("/")[2]] | _without(node, "$ref"))
        options = [option for option in node.get("anyOf") or node.get("oneOf") or () if option.get("type") != "null"]
        if len(options) == 1:
            return convert(options[0] | _without(node, "anyOf", "oneOf"))
        result = {key: value for key, value in node.items() if key in _KEPT}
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
