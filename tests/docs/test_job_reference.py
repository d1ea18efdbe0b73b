"""The bounds that the job reference states are the bounds that validation enforces."""

import math
import re

import pytest

from rollcast.spec.base import LARGEST
from rollcast.spec.problems import JobError
from rollcast.spec.validation import parse_job
from tests.helpers.system import ROOT

NUMBER = r"(-?[\d,.]+(?:e-\d+)?)"
LISTS = {"convolutions", "changes"}
# What these fields need beside them, so that no rule between two fields refuses a value that is in range.
OTHER_SETTINGS = {
    "spec.actor.replicas": {"training": None, "learner": {"command": ["true"]}, "actor": {"command": ["true"]}},
    "spec.training.evaluation.everySeconds": {"training": {"mode": "async"}},
}


def numeric_rows():
    """The path and the stated type of each numeric field of `spec`."""
    for section in (ROOT / "docs/job-reference.md").read_text().split("\n## `")[1:]:
        parent = section.partition("`")[0]
        for name, kind in re.findall(r"(?m)^\| `(\w+)` \| ((?:list of )?(?:integer|number|schedule)[^|]*) \|", section):
            if parent.startswith("spec"):
                yield f"{parent}.{name}", kind


def stated_bounds(kind):
    """Each bound in a stated type, as the last value inside it and the first value beyond it."""

    def beside(bound, direction):
        return bound + direction if "integer" in kind else math.nextafter(bound, direction * math.inf)

    text = f"0 to {LARGEST}" if kind == "schedule" else kind
    text = re.sub(f"{NUMBER} to {NUMBER}", r"≥ \1 ≤ \2", text)
    for sign, digits in re.findall(f"([>≥≤]) {NUMBER}", text):
        bound = (int if "integer" in kind else float)(digits.replace(",", ""))
        yield (beside(bound, 1), bound) if sign == ">" else (bound, beside(bound, -1 if sign == "≥" else 1))


def is_refused(path, value):
    """Whether validation finds a mistake in that field when it has that value."""
    *parents, name = keys = path.split(".")
    spec = {"training": {}} | {key: part and dict(part) for key, part in OTHER_SETTINGS.get(path, {}).items()}
    node = job = {"apiVersion": "rollcast.dev/v1alpha1", "kind": "TrainingJob", "metadata": {"name": "a"}, "spec": spec}
    for key in parents:
        node = node.setdefault(key, [{}])[0] if key in LISTS else node.setdefault(key, {})
    node[name] = value
    try:
        parse_job(job)
    except JobError as error:
        return any([key for key in problem.path if isinstance(key, str)] == keys for problem in error.problems)
    return False


@pytest.mark.parametrize(("path", "kind"), list(numeric_rows()), ids=[path for path, _ in numeric_rows()])
def test_a_stated_bound_is_exactly_where_validation_starts_to_refuse(path, kind):
    bounds = list(stated_bounds(kind)) or [(-LARGEST, math.inf), (0, math.inf)]
    for inside, beyond in bounds:
        if kind.startswith("list"):
            inside, beyond = [inside], [beyond]
        assert (is_refused(path, inside), is_refused(path, beyond)) == (False, True), (inside, beyond)


def test_the_rows_with_an_exclusive_minimum_are_among_those_checked():
    assert dict(numeric_rows())["spec.training.algorithm.sac.tau"] == "number > 0 and ≤ 1"
