"""`rollcast schema`: prints the JSON Schema of job files."""

import json
from typing import Annotated

import typer

from rollcast.spec.json_schema import job_schema


def schema(sweep: Annotated[bool, typer.Option("--sweep", help="Print that of sweep files instead.")] = False) -> None:
    """Print the JSON Schema of job files, which an editor can use for completion."""
    print(schema_text(sweep=sweep), end="")


def schema_text(*, sweep: bool = False) -> str:
    """Returns the JSON Schema of job files, or of sweep files, as text."""
    from rollcast.spec.sweep import TrainingSweep

    return json.dumps(job_schema(TrainingSweep) if sweep else job_schema(), indent=1) + "\n"
