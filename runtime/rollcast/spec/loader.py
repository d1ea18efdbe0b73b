"""Reads a file that holds a job or a sweep, with `--set` overrides."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from rollcast.spec import yaml_dialect
from rollcast.spec.base import Model
from rollcast.spec.job import JobSpec, TrainingJob
from rollcast.spec.paths import set_value, split_dotted
from rollcast.spec.problems import JobError, refusal
from rollcast.spec.training import Training
from rollcast.spec.validation import parse_job
from rollcast.spec.yaml_dialect import Document

JOB_KIND, SWEEP_KIND = "TrainingJob", "TrainingSweep"
_TOP_LEVEL_KEYS = {"apiVersion", "kind", "metadata", "spec"}

_Parsed = TypeVar("_Parsed")


def load_job(path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> TrainingJob:
    """Reads and validates the job file at `path`. Each override is `dotted.path=value`. Raises JobError."""
    return parse_document(read_document(path), overrides, parse_job)


def job_from(given: Any, overrides: Iterable[str] = ()) -> TrainingJob:
    """Validates a dict that holds a whole job, or only its `spec`, as if it were a JSON file. Raises JobError."""
    return parse_document(document_from(given), overrides, parse_job)


def read_document(path: str | os.PathLike[str]) -> Document:
    """Returns the one job or sweep among a file's objects, without validating it. Raises JobError."""
    documents = read_objects(Path(path))
    if not documents:
        raise refusal("the file is empty")
    found = [one for one in documents if kind_of(one) in (JOB_KIND, SWEEP_KIND) or len(documents) == 1]
    if len(found) != 1:
        raise refusal(f"the file should hold one TrainingJob; it holds {len(found)}")
    return found[0]


def document_from(given: Any) -> Document:
    """Reads a dict as if it were a JSON file. It may be only a `spec`, which is a sweep's if it has a `job`."""
    if not given.keys() & _TOP_LEVEL_KEYS:
        kind, name = (SWEEP_KIND, "sweep") if "job" in given else (JOB_KIND, "job")
        given = {"apiVersion": "rollcast.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": given}
    [document] = yaml_dialect.read_documents(yaml_dialect.decode(_as_json(given).encode()))
    return Document(document.value)


def kind_of(document: Document) -> object:
    """Returns what a document says that it is, if anything."""
    return document.value.get("kind") if isinstance(document.value, dict) else None


def parse_document(document: Document, overrides: Iterable[str], parse: Callable[[Any], _Parsed]) -> _Parsed:
    """Applies the overrides, and validates the result with `parse`. Raises JobError, whose problems have lines."""
    apply_overrides(document, overrides)
    if prefix := name_prefix(document):
        document.value["metadata"]["name"] = prefix.rstrip("-")
    try:
        return parse(document.value)
    except JobError as error:
        raise JobError(replace(p, line=document.lines.get(p.path)) for p in error.problems) from None


def apply_overrides(document: Document, overrides: Iterable[str]) -> None:
    """Changes a document as `--set` does. Raises JobError."""
    for override in overrides:
        _apply_override(override, document)


def name_prefix(document: Document) -> str | None:
    """Returns the `metadata.generateName` of a document that has no name. A local run is named after it."""
    metadata = document.value.get("metadata") if isinstance(document.value, dict) else None
    prefix = metadata.get("generateName") if isinstance(metadata, dict) and not metadata.get("name") else None
    return prefix if isinstance(prefix, str) else None


def full_path(keys: list[str], kind: object = JOB_KIND) -> list[str]:
    """Completes a short path. `seed` and `training.seed` both mean `spec.training.seed`.

    In a sweep, a path that is not one of its own means that of its job, so `training.seed` is `spec.job.training.seed`.
    """
    if keys[0] in _TOP_LEVEL_KEYS - {"spec"} or keys == ["spec"]:
        return keys
    short, keys = keys[0] != "spec", keys[keys[0] == "spec" :]
    if kind == SWEEP_KIND and keys[0] == "parameters" and keys[1:]:  # A parameter's name has dots of its own.
        end = len(keys) - (keys[-1] in ("values", "min", "max", "log", "integer"))
        return ["spec", "parameters", ".".join(keys[1:end]), *keys[end:]]
    in_training = short and keys[0] in _aliases(Training) and (kind != SWEEP_KIND or keys[0] != "seed")
    keys = ["training", *keys] if in_training else keys
    in_job = kind == SWEEP_KIND and keys[0] in _aliases(JobSpec) - {"suspend"}
    return ["spec", "job", *keys] if in_job else ["spec", *keys]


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


def dump_job(job: Model) -> str:
    """Returns the text of a file for a job or a sweep, with every default filled in."""
    return yaml_dialect.write(job.document())


def _as_json(value: Any) -> str:
    def encode_other(item: Any) -> Any:
        if isinstance(item, Mapping | os.PathLike):
            return dict(item) if isinstance(item, Mapping) else os.fspath(item)
        if hasattr(item, "tolist") and not isinstance(item, type):  # NumPy's numbers and arrays.
            return item.tolist()
        where = (
            "; a class or a function can only be a factory, or the name of a wrapper, network, algorithm or commander"
        )
        raise TypeError(f"it has a {type(item).__name__}{where if callable(item) else ''}")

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


def _aliases(model: type[Model]) -> set[str | None]:
    return {field.alias for field in model.model_fields.values()}


def _apply_override(override: str, document: Document) -> None:
    dotted, equals, text = override.partition("=")
    if not equals or not (keys := split_dotted(dotted)):
        raise refusal(f"--set {override}: should look like spec.actor.replicas=4")
    try:
        values = yaml_dialect.read_documents(text)
    except JobError as error:
        raise refusal(f"--set {override}: {error.problems[0].message}") from None
    keys = full_path(keys, kind_of(document))
    path = set_value(document.value, keys, values[0].value if values else "", " for --set to change")
    # The file's line would point at a value that is no longer in use.
    document.lines = {at: line for at, line in document.lines.items() if at[: len(path)] != path}
