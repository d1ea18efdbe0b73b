"""`rollcast schema`: prints the JSON Schema of job files."""

import json

from rollcast.spec.json_schema import job_schema


def schema() -> None:
    """Print the JSON Schema of job files, which an editor can use for completion."""
    print(schema_text(), end="")


def schema_text() -> str:
    """Returns the JSON Schema of job files as text."""
    return json.dumps(job_schema(), indent=1) + "\n"
