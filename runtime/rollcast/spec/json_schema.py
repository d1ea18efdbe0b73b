"""A JSON Schema of job files, for editors."""

from typing import Any

from rollcast.spec.base import Model
from rollcast.spec.job import TrainingJob


def job_schema(model: type[Model] = TrainingJob) -> dict[str, Any]:
    """Returns a JSON Schema with each field's type and limits. It leaves out the rules that span fields."""
    schema = model.model_json_schema()
    schema["properties"]["status"] = {"type": "object", "description": "Ignored. `kubectl get` prints it."}
    for definition in [schema, *schema["$defs"].values()]:
        for field in definition["properties"].values():
            field.pop("title", None)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
