"""A whole run in one process."""

from tests.helpers.reference import walk_training


def test_sigterm_saves_even_if_the_commander_has_set_a_handler_of_its_own(start):
    commander = {"name": "tests.helpers.commanders:SignalResettingCommander"}
    run = start({"training": walk_training(commander=commander)}, "--debug")
    run.finish()
    assert (run.status["reason"], int(run.checkpoints[-1].stem)) == ("Interrupted", 3 * 64), run.output
