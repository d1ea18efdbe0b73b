"""Lists the TrainingJob's fields, what a supervisor gives its components, and the chart's values."""

import json

import yaml

from rollcast.lifecycle import variables
from rollcast.spec import crd, labels
from rollcast.spec.json_schema import job_schema
from rollcast_operator.settings import VARIABLE
from tests.interface.listing import REQUIRED, Item

LIMITS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "minLength": "shortest",
    "minItems": "shortest",
    "maxLength": "longest",
    "maxItems": "longest",
    "pattern": "matches",
}
# These count as fixed, and each of their fields that can be edited has a line of its own.
PARTLY_FIXED = ("training", "storage")
# The reasons of statuses, conditions and Events. The code has no table of them, so add a new one here.
REASONS = """
    AllTrialsFailed TrialFailed
    Applied JobEnded MissingConfigMap PodsOutdated Queued Scaled
    BadRedisSecret ClaimLost Completed ComponentDisrupted ComponentFailed ComponentFinished CreateFailed
    DeadlineExceeded Diverged Exact FolderInUse Forbidden ImagePullFailed Invalid InvalidSpec JobWarning KillAll
    LearnerStalled NameTaken NotReproducible NotRestartable QuotaExceeded RedisRefusesWrites RedisUnreachable
    RejoinDisabled RestartLimit Running Starting StartupTimeout Suspended TooFewActors UnboundClaim Unschedulable
"""


def items(tree):
    schema = job_schema()
    for name, field in schema["properties"].items():
        yield from _field(f"job {name}", field, name in schema["required"], schema["$defs"])
    for name, field in crd.status_schema()["properties"].items():
        yield from _status_field(f"status {name}", field)
    yield from _resource(crd.definition(), "")
    if hasattr(crd, "sweep_definition"):  # Release 0.1.0 has no sweeps.
        yield from _sweep_items()
    yield from _reasons(tree)
    yield from (Item(f"variable {name}") for name in [*_constants(variables), VARIABLE])
    yield from (Item(f"pod {value}") for value in _constants(labels))
    chart = tree / "charts/rollcast"
    for name, value in yaml.safe_load((chart / "values.yaml").read_text()).items():
        yield from _chart_value(f"chart {name}", value)
    for group in yaml.safe_load((chart / "files/alerts.yaml").read_text())["groups"]:
        yield from (Item(f"alert {rule['alert']}") for rule in group["rules"])


def _field(name, field, required, definitions):
    options = [option for option in _options(field, definitions) if option.get("type") != "null"]
    facts = [option["type"] for option in options if "type" in option]
    if required:
        facts.append(REQUIRED)
    # The default of a mapping with fields shows in the lines of those fields.
    if field.get("default") is not None and not isinstance(field["default"], dict):
        facts.append(f"default {_json(field['default'])}")
    for option in options:
        if choices := option.get("enum", [option["const"]] if "const" in option else []):
            facts.append(f"one of {', '.join(choices)}")
        for key, words in LIMITS.items():
            if key in option:
                facts.append(f"{words} {option[key] if key == 'pattern' else _json(option[key])}")
    path = name.removeprefix("job spec.")
    parent = path.rpartition(".")[0]
    if path in PARTLY_FIXED or (path in crd.FIXED_FIELDS and parent not in PARTLY_FIXED):
        facts.append("fixed")
    yield Item(name, tuple(facts))
    if parent in PARTLY_FIXED and not {path, parent} & set(crd.FIXED_FIELDS):
        yield Item(f"editable {name}")
    # Of a value with several forms, a field that only one form has is not required.
    forms = [option.get("required", ()) for option in options if "properties" in option]
    for option in options:
        if "items" in option:
            yield from _field(f"{name}[]", option["items"], False, definitions)
        for key, inner in option.get("properties", {}).items():
            yield from _field(f"{name}.{key}", inner, all(key in form for form in forms), definitions)


def _options(schema, definitions):
    """The alternatives of a JSON Schema, with references followed."""
    if "$ref" in schema:
        return _options(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    union = schema.get("anyOf") or schema.get("oneOf")
    return [option for member in union for option in _options(member, definitions)] if union else [schema]


def _status_field(name, field):
    yield Item(name, (field["type"], *(f"can be {value}" for value in field.get("enum", ()))))
    for key, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if key in field:
            yield from _status_field(name + suffix, field[key])
    for key, inner in field.get("properties", {}).items():
        yield from _status_field(f"{name}.{key}", inner)


def _sweep_items():
    schema = job_schema(crd.TrainingSweep)
    del schema["$defs"]["SweepSpec"]["properties"]["job"]["$ref"]  # The job's own lines list its fields.
    for name, field in schema["properties"].items():
        yield from _field(f"sweep {name}", field, name in schema["required"], schema["$defs"])
    yield from _field("sweep spec.parameters.*", schema["$defs"]["Parameter"], False, schema["$defs"])
    for name, field in crd.sweep_status_schema()["properties"].items():
        yield from _status_field(f"sweep status {name}", field)
    yield from _resource(crd.sweep_definition(), "sweep ")


def _resource(definition, prefix):
    spec = definition["spec"]
    for name in (spec["names"]["plural"], spec["names"]["singular"], *spec["names"]["shortNames"]):
        yield Item(f"kubectl get {name}.{spec['group']}")
    for version in spec["versions"]:
        yield from (Item(f"kubectl {prefix}{version['name']} subresource {name}") for name in version["subresources"])
        for column in version["additionalPrinterColumns"]:
            yield Item(f"kubectl {prefix}{version['name']} column {column['name']}", (f"shows {column['jsonPath']}",))


def _reasons(tree):
    files = [*tree.glob("runtime/rollcast/lifecycle/*.py"), *tree.glob("operator/**/*.py")]
    files += tree.glob("runtime/rollcast/sweeps/*.py")
    source = "".join(file.read_text() for file in files)
    return [Item(f"reason {reason}") for reason in REASONS.split() if f'"{reason}"' in source]


def _chart_value(name, value):
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _chart_value(f"{name}.{key}", inner)
    else:
        yield Item(name, (f"default {_json(value)}",))


def _constants(module):
    return [value for name, value in vars(module).items() if name.isupper() and isinstance(value, str)]


def _json(value):
    whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if whole else value, separators=(",", ":"), sort_keys=True)
