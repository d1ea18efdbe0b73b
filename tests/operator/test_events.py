"""The Events and restart counts that follow from a change of status."""

import pytest

from rollcast.lifecycle.exits import Exit
from rollcast.lifecycle.status import ExitCause
from rollcast.lifecycle.supervision import ObservedState, advance
from rollcast_operator.events import events_between, restarts_between
from tests.cluster.client import custom_program_spec
from tests.operator.builders import stored_job


def statuses_around(exit):
    """A job's status before and after its only actor ends in this way."""
    job = stored_job(custom_program_spec(actors=1))
    running = dict.fromkeys(("job-learner-0", "job-actor-0"), ObservedState())
    before = advance(job.model, advance(job.model, job.status, {}, 0), running, 1)
    return before, advance(job.model, before, running | {"job-actor-0": ObservedState(False, exit)}, 2)


def test_the_cause_label_keeps_its_released_values():
    assert list(ExitCause) == ["failure", "out_of_memory", "disruption"]


@pytest.mark.parametrize("reworded", [False, True])
@pytest.mark.parametrize(
    ("exit", "reason", "counted"),
    [
        (Exit(1), "ComponentFailed", [("actor", "failure")]),
        (Exit(137), "ComponentFailed", [("actor", "failure")]),
        (Exit(137, out_of_memory=True), "ComponentFailed", [("actor", "out_of_memory")]),
        (Exit(137, "Evicted", out_of_memory=True), "ComponentDisrupted", [("actor", "disruption")]),
        (Exit(0), "ComponentFinished", []),
        (Exit(64), "ComponentFailed", []),
    ],
)
def test_an_exit_is_classified_by_its_cause_and_not_by_its_wording(monkeypatch, exit, reason, counted, reworded):
    if reworded:
        monkeypatch.setattr(Exit, "describe", lambda self: "has ended")
    before, after = statuses_around(exit)
    assert next(events_between(before, after)).reason == reason
    assert list(restarts_between(before, after)) == counted


def test_an_exit_that_was_saved_without_a_cause_is_not_reported_again():
    """Release 0.1.0 saved none."""
    document = statuses_around(Exit(1))[1].document()
    del document["components"]["job-actor-0"]["lastExit"]["cause"]
    job = stored_job(custom_program_spec(actors=1))
    before = job.status.model_validate(document)
    after = advance(job.model, before, dict.fromkeys(before.components, ObservedState()), 3)
    assert (list(events_between(before, after)), list(restarts_between(before, after))) == ([], [])
