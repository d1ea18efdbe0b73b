"""Keeps a started job supervised after its spec has stopped being valid, as it can under a stricter release.

The operator needs only a few fields of `spec.training`. The job's image has accepted the rest, and gets it as it is.
"""

from functools import cache
from typing import Any

from pydantic import ValidationError

from rollcast.spec.crd import spec_schema
from rollcast.spec.job import TrainingJob
from rollcast.spec.paths import without_nulls
from rollcast_operator.settings import Json

_NEEDED_FIELDS = ("steps", "shards", "threads", "arithmetic", "fork", "mode", "policyLag", "waitForAllActors")


def salvage(document: Json) -> tuple[TrainingJob, Json] | None:
    """Returns a job that is good for supervision only, and the real `spec.training`. None if even that fails."""
    spec = dict(without_nulls(document["spec"]))
    if training := spec.get("training"):
        needed = {name: training[name] for name in _NEEDED_FIELDS if name in training}
        spec["training"] = needed | {"env": {"id": "unknown"}, "algorithm": {"ppo": {}}}
    identity = {"apiVersion": document["apiVersion"], "kind": document["kind"]}
    try:
        model = TrainingJob.model_validate(
            identity | {"metadata": {"name": document["metadata"]["name"]}, "spec": spec}
        )
    except ValidationError:
        return None
    return model, _without_defaults(training or {}, _training_schema())


@cache
def _training_schema() -> Json:
    schema: Json = spec_schema()["properties"]["training"]
    return schema


def _without_defaults(value: Any, schema: Json) -> Any:
    """The API server adds the defaults of today's fields, which an image of an earlier release would refuse."""
    if isinstance(value, list):
        return [_without_defaults(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    fields = {name: schema["properties"].get(name, {}) for name in value}
    kept = {name: _without_defaults(item, fields[name]) for name, item in value.items()}
    defaults = {name: _without_defaults(one["default"], one) for name, one in fields.items() if "default" in one}
    return {name: item for name, item in kept.items() if name not in defaults or item != defaults[name]}
