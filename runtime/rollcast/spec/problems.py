"""Describes the mistakes in a job by the field names and line numbers of its file."""

import difflib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from rollcast.spec.job import TrainingJob

FieldPath = tuple[str | int, ...]
MAX_SHOWN = 100

_MESSAGES = {
    "missing": "is required",
    "model_type": "should be a mapping",
    "dict_type": "should be a mapping",
    "list_type": "should be a list",
    "int_type": "should be a whole number",
    "float_type": "should be a number",
    "bool_type": "should be true or false",
    "string_type": "should be text (put it in quotes)",
}
_PATTERN_MESSAGES: dict[FieldPath, str] = {
    ("metadata", "name"): (
        "should be lower-case letters, digits and '-', start with a letter and end with a letter or digit"
    ),
    ("env", "factory"): "should look like my_module:make_env",
    ("custom", "name"): "should look like my_module:MyClass",
    ("storage", "url"): "should look like s3://bucket/folder, with letters, digits and - . _ = in the folder",
    ("commander", "name"): "should look like my_module:MyCommander, or be a registered name",
    ("mlflow", "uri"): "should look like http://host:5000",
}


@dataclass(frozen=True)
class Problem:
    """One mistake in a job: the path of the field, what is wrong with it, and its line in the file if known."""

    path: FieldPath
    message: str
    line: int | None = None

    def __str__(self) -> str:
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path).lstrip(".")
        text = f"{where}: {self.message}" if where else self.message
        return f"{text} (line {self.line})" if self.line else text


class JobError(ValueError):
    """Raised for a job that cannot run. Its message lists the mistakes, and `problems` has one item for each."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        lines = [str(problem) for problem in self.problems[:MAX_SHOWN]]
        if len(self.problems) > MAX_SHOWN:
            lines.append(f"and {len(self.problems) - MAX_SHOWN} more")
        super().__init__("\n".join(lines))


def refusal(message: str, line: int | None = None) -> JobError:
    """Returns a JobError about the job as a whole, and not about one of its fields."""
    return JobError([Problem((), message, line)])


def explain(error: ErrorDetails, below: FieldPath = (), root: type[BaseModel] = TrainingJob) -> Problem:
    """Turns one of pydantic's errors into a message that a user can act on.

    `below` is where the validated part lies in a whole document of the class `root`.
    """
    path = tuple(part for part in error["loc"] if part not in ("<number>", "<ramp>", "<points>"))
    kind = error["type"]
    if kind == "extra_forbidden":
        return Problem(path, _unknown_field_message((*below, *path), root))
    message = _MESSAGES.get(kind) or error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if kind == "string_pattern_mismatch":
        message = _PATTERN_MESSAGES.get(path[-2:], message)
    if kind == "float_type" and "<number>" in error["loc"]:
        message += " or {start, end}"
    if kind == "model_type" and path[-1:] == ("strategy",):
        message += ", such as {grid: {}}"
    if kind != "missing":
        shown = json.dumps(error["input"], default=str, ensure_ascii=False)
        message += f"; found {shown if len(shown) <= 60 else shown[:57] + '...'}"
    return Problem(path, message)


def _unknown_field_message(path: FieldPath, root: type[BaseModel]) -> str:
    known = _fields_at(path[:-1], root)
    what = "unknown algorithm" if path[-2:-1] == ("algorithm",) else "unknown field"
    if close := difflib.get_close_matches(str(path[-1])[:100], known, n=1):
        return f"{what}; did you mean {close[0]}?"
    return f"{what}; expected one of {', '.join(known)}"


def _fields_at(path: Sequence[str | int], model: type[BaseModel]) -> list[str]:
    for part in path:
        for field in model.model_fields.values():
            if field.alias == part:
                model = model_in(field.annotation) or model
                break
    return [field.alias or name for name, field in model.model_fields.items()]


def model_in(annotation: Any) -> type[BaseModel] | None:
    """Returns the model class inside an annotation such as `list[EnvVar] | None`, if there is one."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_in, get_args(annotation))), None)
