"""Writes the files that derive from the models of jobs and sweeps: the CRDs, the references and the JSON Schema."""

import json
from collections.abc import Iterator
from pathlib import Path

from rollcast.spec import crd, sweep, yaml_dialect
from rollcast.spec.base import INT32_MAX, LARGEST, MAX_TEXT
from rollcast.spec.job import MAX_NAME_LENGTH
from rollcast.spec.json_schema import job_schema
from rollcast.spec.training import MAX_ROUND_STEPS

ROOT = Path(__file__).parent.parent
NOTICE = "Generated from the job model by `make generate`. Do not edit."

INTRODUCTION = f"""<!-- {NOTICE} -->
# Job reference

This page lists every field of a job file, and of the status that a job reports.

A job file has `apiVersion: rollcast.dev/v1alpha1`, `kind: TrainingJob`, `metadata` and `spec`. Under `spec.training`,
only `env`, `steps` and `algorithm` are required. `rollcast validate JOB.yaml` lists every mistake in a file, and
`kubectl explain trainingjob.spec` shows the same descriptions as this page.

For completion in an editor, start the file with `# yaml-language-server: $schema=job.schema.json`. `rollcast schema`
prints [that schema](job.schema.json), and `rollcast init` writes it into a new project.

## How a file is read

Rollcast reads a file as kubectl does, so that it means the same on a laptop and on a cluster.

- The file is YAML or JSON, in UTF-8 or in UTF-16 with a byte-order mark. It must hold exactly one TrainingJob, but it
  can have other documents too. The output of `kubectl get -o yaml` is also accepted.
- `1e-3` is a number, and `1e5` is an integer. `yes`, `no`, `on`, `off`, `y` and `n` are booleans, so put them in
  quotes if you mean a string.
- Types are strict, so `"4"` is not a number. An unknown field, a repeated key, `.inf` and `.nan` are all errors.
- A field whose value is null counts as left out, except inside `kwargs` and `config`. YAML anchors and `<<` work.
- `--set spec.actor.replicas=4` changes a field after the file has been read. The value is parsed as YAML.

| What is limited | Limit |
|---|---|
| The file's size | {yaml_dialect.MAX_BYTES:,} bytes. On a cluster, the job's JSON must fit in 256 KiB of annotations. |
| The depth of nesting | {yaml_dialect.MAX_DEPTH} levels. |
| The number of values | {yaml_dialect.MAX_VALUES:,}, including those that aliases repeat. |
| The length of a string | {MAX_TEXT:,} characters, none of them NUL. |
| `metadata.name` | {MAX_NAME_LENGTH} lower-case letters, digits and `-`, starting with a letter, not ending in `-`. |
| The steps in one round | `shards` x `envsPerShard` x `rolloutSteps` can be at most {MAX_ROUND_STEPS:,}. |

On a cluster, these fields of `spec` cannot change once the job exists:
{", ".join(f"`{field}`" for field in crd.FIXED_FIELDS if not field.startswith("training."))}.
Nor can those of `training`, except for {", ".join(f"`{field}`" for field in crd.EDITABLE_TRAINING_FIELDS)}, and for
`steps`, which can be raised.

## How to read the tables

- A range such as "0 to 1" includes both ends, while "> 0" excludes 0. Where only a lower bound is shown, the upper
  bound is {INT32_MAX:,} or more.
- A [schedule](algorithms.md#schedules-and-the-optimizer) is a number, `{{start: A, end: B}}` or `{{points: [...]}}`.
  Each value is from 0 to {LARGEST:,}.
"""

SWEEP_INTRODUCTION = f"""<!-- {NOTICE} -->
# Sweep reference

This page lists every field of a sweep file, and of the status that a sweep reports. [Sweeps](sweeps.md) explains them.

A sweep file has `apiVersion: rollcast.dev/v1alpha1`, `kind: TrainingSweep`, `metadata` and `spec`. It is
[read like a job file](job-reference.md#how-a-file-is-read). `rollcast schema --sweep` prints its JSON Schema.

| What is limited | Limit |
|---|---|
| The trials, counting each seed and each fork | {sweep.MAX_TRIALS:,} |
| The parameters | {sweep.MAX_PARAMETERS} |
| The comparisons of `pbt` | {sweep.MAX_STAGES:,} |
| `metadata.name` | {sweep.MAX_SWEEP_NAME_LENGTH} characters, of the kinds that a job's name may have. |

On a cluster, and when a local sweep resumes, these fields of `spec` cannot change:
{", ".join(f"`{field}`" for field in sweep.FIXED_SWEEP_FIELDS)}.
"""

_ROLE_NOTE = "The other fields are the same as those of [`spec.learner`](#speclearner)."
_NOTES = {
    "actor": f"A job with `training` needs at least one actor. {_ROLE_NOTE}",
    "evaluator": _ROLE_NOTE,
}


def files() -> dict[Path, str]:
    """The text that each generated file should have."""
    spec = crd.spec_schema()
    learner = spec["properties"]["learner"]["properties"]
    for role, note in _NOTES.items():
        fields = spec["properties"][role]["properties"]
        spec["properties"][role]["properties"] = {name: f for name, f in fields.items() if f != learner.get(name)}
        spec["properties"][role]["note"] = note
    sections = [INTRODUCTION, *_sections("spec", spec), *_sections("status", crd.status_schema())]
    sweep_spec = crd.sweep_spec_schema()
    del sweep_spec["properties"]["job"]["properties"]
    sweep_spec["note"] = "The [job reference](job-reference.md#spec) has the fields of `job`."
    sweep_sections = [*_sections("spec", sweep_spec), *_sections("status", crd.sweep_status_schema())]
    return {
        ROOT / "charts/rollcast/files/crd.yaml": _yaml(crd.definition()),
        ROOT / "charts/rollcast/files/sweep-crd.yaml": _yaml(crd.sweep_definition()),
        ROOT / "docs/sweep-reference.md": "\n".join([SWEEP_INTRODUCTION, *sweep_sections]),
        ROOT / "docs/job.schema.json": json.dumps(job_schema(), indent=1) + "\n",
        ROOT / "docs/job-reference.md": "\n".join(sections),
    }


def _yaml(definition: crd.Schema) -> str:
    """It goes through JSON, so that the YAML has no anchors."""
    return f"# {NOTICE}\n{yaml_dialect.write(json.loads(json.dumps(definition)))}"


def _sections(path: str, schema: crd.Schema) -> Iterator[str]:
    lines = [f"## `{path}`", "", "| Field | Type | Default | Meaning |", "|---|---|---|---|"]
    nested: list[str] = []
    for name, field in schema["properties"].items():
        inner = field.get("items") or field.get("additionalProperties") or field
        label, default = f"`{name}`", "required" if name in schema.get("required", ()) and "spec" in path else ""
        if inner.get("properties"):
            label = f"[{label}](#{(path + name).replace('.', '').lower()})"
            nested += _sections(f"{path}.{name}", inner)
        elif "default" in field:
            default = f"`{json.dumps(field['default'])}`"
        lines.append(f"| {label} | {_type(field)} | {default} | {' '.join(field['description'].split())} |")
    yield "\n".join([*lines, *(["", schema["note"]] if "note" in schema else []), ""])
    yield from nested


def _type(field: crd.Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    if "additionalProperties" in field:
        return f"map to {_type(field['additionalProperties'])}"
    kind: str = field.get("type", "any value" if field.get("nullable") else "schedule")
    return f"{kind}{_bounds(field)}"


def _bounds(field: crd.Schema) -> str:
    """The values that a numeric field accepts. An upper bound that only prevents overflow is left out."""
    low, high = field.get("minimum"), field.get("maximum")
    limits = []
    if low is not None:
        limits.append(f"{'>' if field.get('exclusiveMinimum') else '≥'} {low:,}")
    if high is not None and high < INT32_MAX:
        if low is not None and not field.get("exclusiveMinimum"):
            return f", {low:,} to {high:,}"
        limits.append(f"≤ {high:,}")
    return f" {' and '.join(limits)}".rstrip()


if __name__ == "__main__":
    for file, text in files().items():
        file.write_text(text, encoding="utf-8")
