import pytest

from rollcast.envs.determinism import DeterminismReport, check_determinism
from rollcast.envs.factory import EnvConfig


def test_a_turn_based_game_is_checked_with_legal_moves():
    game = EnvConfig(factory="pettingzoo.classic.tictactoe.tictactoe:raw_env")  # It raises on an illegal one.
    assert check_determinism(game, seed=0, episodes=5, max_steps=20) == DeterminismReport(0, 0)


@pytest.mark.parametrize(
    ("kwargs", "nondeterministic", "history_dependent"),
    [({}, False, False), ({"leaks": True}, False, True), ({"unseeded": True}, True, True)],
)
def test_unseeded_randomness_is_told_apart_from_state_that_survives_a_reset(
    kwargs, nondeterministic, history_dependent
):
    env_config = EnvConfig(factory="tests.helpers.toy_envs:walk", kwargs=kwargs)
    report = check_determinism(env_config, seed=0, episodes=5, max_steps=20)
    assert (report.nondeterministic > 0, report.history_dependent > 0) == (nondeterministic, history_dependent)
