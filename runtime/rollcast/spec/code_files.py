"""Reads the ConfigMap that `spec.code` names, when it is in the same file as the job."""

import base64
import re
from pathlib import Path
from typing import Any

from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import read_objects
from rollcast.spec.problems import refusal


def config_map_of(job: TrainingJob, path: Path) -> dict[str, Any] | None:
    """Returns the ConfigMap that `job` names if the job file at `path` has it. Raises JobError if it is invalid."""
    for document in read_objects(path) if job.spec.code and job.spec.code.config_map else ():
        item = document.value
        named = isinstance(item, dict) and item.get("kind") == "ConfigMap" and isinstance(item.get("metadata"), dict)
        if named and job.spec.code and item["metadata"].get("name") == job.spec.code.config_map:
            files_of(item)
            return dict(item)
    return None


def files_of(config_map: dict[str, Any]) -> dict[str, bytes]:
    """Returns a ConfigMap's files by name. Raises JobError for what the API server would refuse."""
    files, name = {}, config_map["metadata"]["name"]
    for field in ("data", "binaryData"):
        if not isinstance(entries := config_map.get(field) or {}, dict):
            raise refusal(f"the {field} of the ConfigMap {name} should be a mapping")
        for key, text in entries.items():
            if not re.fullmatch(r"[-._a-zA-Z0-9]{1,253}", key) or key == "." or key.startswith(".."):
                raise refusal(f"the ConfigMap {name} has the key {key[:100]!r}, which is not a file's name")
            try:
                files[key] = text.encode() if field == "data" else base64.b64decode(text, validate=True)
            except (ValueError, TypeError, AttributeError):
                raise refusal(
                    f"{key} in the ConfigMap {name} should be {'text' if field == 'data' else 'base64'}"
                ) from None
    return files
