"""Reads a job file, with `--set` overrides."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollcast.spec import yaml_dialect
from rollcast.spec.job import TrainingJob
from rollcast.spec.problems import FieldPath, JobError, Problem, refusal
from rollcast.spec.validation import parse_job
from rollcast.spec.yaml_dialect import Document


def load_job(path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> TrainingJob:
    """Reads and validates the job file at `path`. Each override is `dotted.path=value`. Raises JobError."""
    return _parse_document(_only_job(read_objects(Path(path))), overrides)


def job_from(given: Any, overrides: Iterable[str] = ()) -> TrainingJob:
    """Validates a dict that holds a whole job, or only its `spec`, as if it were a JSON file. Raises JobError."""
    if not given.keys() & {"apiVersion", "kind", "metadata", "spec"}:
        given = {
            "apiVersion": "rollcast.dev/v1alpha1",
            "kind": "TrainingJob",
            "metadata": {"name": "job"},
            "spec": given,
        }
    [document] = yaml_dialect.read_documents(yaml_dialect.decode(_as_json(given).encode()))
    return _parse_document(Document(document.value), overrides)


def as_override(path: str, value: Any) -> str:
    """Returns the `--set` argument that gives `value` to the field at the dotted `path`."""
    return f"{path}={_as_json(value)}"


def read_objects(path: Path) -> list[Document]:
    """Reads the Kubernetes objects in a file. Each item of a List counts as one. Raises JobError."""
    try:
        with path.open("rb") as file:
            data = file.read(yaml_dialect.MAX_BYTES + 1)
    except OSError as error:
        raise refusal(f"cannot be read: {error.strerror}") from None
    documents = yaml_dialect.read_documents(yaml_dialect.decode(data))
    return [item for document in documents if document.value is not None for item in _list_items(document)]


def dump_job(job: TrainingJob) -> str:
    """Returns the text of a job file for `job`, with every default filled in."""
    return yaml_dialect.write(job.document())


def _as_json(value: Any) -> str:
    def encode_other(item: Any) -> Any:
        if isinstance(item, Mapping | os.PathLike):
            return dict(item) if isinstance(item, Mapping) else os.fspath(item)
        if hasattr(item, "tolist") and not isinstance(item, type):  # NumPy's numbers and arrays.
            return item.tolist()
        raise TypeError(f"it has a {type(item).__name__}; name a class or a function as text, such as module:name")

    try:
        return json.dumps(value, default=encode_other, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise refusal(f"a job holds only what JSON can: {error}") from None


def _list_items(document: Document) -> list[Document]:
    """`kubectl get` prints a List unless it is given a name."""
    value = document.value
    if not (
        isinstance(value, dict) and str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list)
    ):
        return [document]
    items = [Document(item) for item in value["items"]]
    for path, line in document.lines.items():
        if path[:1] == ("items",) and len(path) > 1 and isinstance(path[1], int):
            items[path[1]].lines[path[2:]] = line
    return items


def _parse_document(document: Document, overrides: Iterable[str]) -> TrainingJob:
    for override in overrides:
        _apply_override(override, document)
    try:
        return parse_job(document.value)
    except JobError as error:
        raise JobError(replace(p, line=document.lines.get(p.path)) for p in error.problems) from None


def _only_job(documents: list[Document]) -> Document:
    if not documents:
        raise refusal("the file is empty")
    if len(documents) == 1:
        return documents[0]
    jobs = [d for d in documents if isinstance(d.value, dict) and d.value.get("kind") == "TrainingJob"]
    if len(jobs) != 1:
        raise refusal(f"the file should hold one TrainingJob; it holds {len(jobs)}")
    return jobs[0]


def _apply_override(override: str, document: Document) -> None:
    dotted, equals, text = override.partition("=")
    dotted = re.sub(r"\[(\d+)\]", r".\1", dotted)
    keys = dotted.split(".")
    if not equals or not all(keys) or len(keys) > yaml_dialect.MAX_DEPTH:
        raise refusal(f"--set {override}: should look like spec.actor.replicas=4")
    try:
        values = yaml_dialect.read_documents(text)
    except JobError as error:
        raise refusal(f"--set {override}: {error.problems[0].message}") from None

    parent: Any = document.value
    path: FieldPath = ()
    for position, key in enumerate(keys, start=1):
        slot: str | int = key
        if isinstance(parent, list) and re.fullmatch(r"[0-9]{1,9}", key) and int(key) < len(parent):
            slot = int(key)
        elif not isinstance(parent, dict):
            raise JobError([Problem(path, f"has no part {key} for --set to change")])
        elif parent.get(key) is None:
            parent[key] = {}
        path = (*path, slot)
        if position == len(keys):
            parent[slot] = values[0].value if values else ""
        parent = parent[slot]
    # The file's line would point at a value that is no longer in use.
    document.lines = {at: line for at, line in document.lines.items() if at[: len(path)] != path}
