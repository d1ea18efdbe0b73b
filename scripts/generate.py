"""Writes the files that derive from the job model: the chart's CRD, the job reference and the JSON Schema."""

import json
from collections.abc import Iterator
from pathlib import Path

from rollcast.spec import crd, yaml_dialect
from rollcast.spec.base import INT32_MAX, MAX_TEXT
from rollcast.spec.job import MAX_NAME_LENGTH
from rollcast.spec.json_schema import job_schema
from rollcast.spec.training import MAX_ROUND_STEPS

ROOT = Path(__file__).parent.parent
NOTICE = "Generated from the job model by `make generate`. Do not edit."

INTRODUCTION = f"""<!-- {NOTICE} -->
# Job reference

A job file has `apiVersion: rollcast.dev/v1alpha1`, `kind: TrainingJob`, `metadata` and `spec`. Under
`spec.training`, only `env`, `steps` and `algorithm` are needed. `rollcast validate JOB.yaml` lists every mistake in a
file, and `kubectl explain trainingjob.spec` shows the descriptions below.

For completion in an editor, start the file with `# yaml-language-server: $schema=job.schema.json`. `rollcast schema`
prints [that schema](job.schema.json), and `rollcast init` writes it.

## How a file is read

Rollcast reads a file as kubectl does, so that it means the same on a laptop and on a cluster.

- It is YAML or JSON, in UTF-8, or in UTF-16 with a byte-order mark. It may hold other documents beside one TrainingJob,
  or be what `kubectl get -o yaml` prints.
- `1e-3` is a number and `1e5` a whole number. `yes`, `no`, `on`, `off`, `y` and `n` are booleans: quote them for text.
- Types are strict: `"4"` is not a number. An unknown field, a repeated key, `.inf` and `.nan` are mistakes.
- A null field counts as left out, except in `kwargs` and `config`. Anchors and `<<` work.
- `--set spec.actor.replicas=4` changes a field after the file is read. Its value is YAML.
- A schedule is a number, or `{{start: A, end: B}}` for a straight line over the job's steps. Neither is negative.

| Limit | |
|---|---|
| File size | {yaml_dialect.MAX_BYTES:,} bytes. On a cluster, a job as JSON must fit in 256 KiB of annotations. |
| Nesting | {yaml_dialect.MAX_DEPTH} levels |
| Values | {yaml_dialect.MAX_VALUES:,}, counting what aliases repeat |
| One text | {MAX_TEXT:,} characters, with no NUL |
| `metadata.name` | {MAX_NAME_LENGTH} lower-case letters, digits and `-`; a letter first, and no `-` last |
| One round | {MAX_ROUND_STEPS:,} steps: `shards` x `envsPerShard` x `rolloutSteps` |

On a cluster, these fields of `spec` cannot change once the job exists:
{", ".join(f"`{field}`" for field in crd.FIXED_FIELDS)}.
"""


def files() -> dict[Path, str]:
    spec = crd.spec_schema()
    learner = spec["properties"]["learner"]["properties"]
    for role in ("actor", "evaluator"):
        fields = spec["properties"][role]["properties"]
        spec["properties"][role]["properties"] = {name: f for name, f in fields.items() if f != learner.get(name)}
        spec["properties"][role]["note"] = "The other fields are those of [`spec.learner`](#speclearner)."
    sections = [INTRODUCTION, *_sections("spec", spec), *_sections("status", crd.status_schema())]
    definition = json.loads(json.dumps(crd.definition()))  # Through JSON, so that the YAML has no anchors.
    return {
        ROOT / "charts/rollcast/files/crd.yaml": f"# {NOTICE}\n{yaml_dialect.write(definition)}",
        ROOT / "docs/job.schema.json": json.dumps(job_schema(), indent=1) + "\n",
        ROOT / "docs/job-reference.md": "\n".join(sections),
    }


def _sections(path: str, schema: crd.Schema) -> Iterator[str]:
    lines = [f"## `{path}`", "", "| Field | Type | Default | Meaning |", "|---|---|---|---|"]
    nested: list[str] = []
    for name, field in schema["properties"].items():
        inner = field.get("items") or field.get("additionalProperties") or field
        label, default = f"`{name}`", "required" if name in schema.get("required", ()) and "spec" in path else ""
        if "properties" in inner:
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
    kind: str = field.get("type", "schedule")
    if "minimum" not in field:
        return kind
    if field.get("maximum", INT32_MAX) < INT32_MAX:
        return f"{kind}, {field['minimum']:,g} to {field['maximum']:,}"
    return f"{kind} {'>' if field.get('exclusiveMinimum') else '≥'} {field['minimum']:g}"


if __name__ == "__main__":
    for file, text in files().items():
        file.write_text(text, encoding="utf-8")
