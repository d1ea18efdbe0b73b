import numpy as np
import pytest

from rollcast.envs.determinism import DeterminismReport, check_determinism
from rollcast.envs.factory import EnvConfig, describe_env, make_env
from rollcast.envs.spec import group_agents
from rollcast.errors import UnfixableError
from tests.envs.bench import Bench, as_bytes

SHIFTS, TABLE = (
    EnvConfig(factory="tests.helpers.pettingzoo_envs:ScriptedParallelEnv"),
    EnvConfig(factory="tests.helpers.pettingzoo_envs:ScriptedAECEnv"),
)


def steps_of(track, column=0):
    """For each transition: the time that it began, its reward, and how it ended."""
    length, ends = track.lengths[column], np.where(track.truncated, "limit", np.where(track.done, "end", ""))
    fields = track.observations[..., 0], track.rewards, ends
    return list(zip(*(field[:length, column].tolist() for field in fields), strict=True))


def test_agents_that_step_together_may_differ_arrive_and_leave():
    bench = Bench(SHIFTS, envs=1, steps=5)
    [rollout], _ = bench.run(bench.shard()[0], [0])
    movers, chooser = rollout.trajectories
    assert [(part.name, part.agents) for part in bench.cast.groups] == [("0", ("0", "2")), ("1", ("1",))]
    assert steps_of(movers, 0) == [(0, 1, ""), (1, 2, ""), (2, 3, ""), (3, 4, "limit"), (0, 1, "")]
    assert steps_of(movers, 1) == [(2, 3, ""), (3, 4, "limit")]
    assert steps_of(chooser) == [(10, 1, ""), (11, 2, "end"), (10, 1, "")]
    assert (movers.final_observations.tolist(), chooser.observations[3, 0, 0]) == ([[4], [4]], 11)
    assert (rollout.agent_returns, rollout.returns) == ({"0": [10], "1": [3], "2": [7]}, [20 / 3])


def test_in_a_turn_based_game_a_transition_runs_to_the_agents_next_turn_even_across_rounds_and_actors():
    bench = Bench(TABLE, envs=1, steps=3, share=False)
    shard, _ = bench.shard()
    [first], carry = bench.run(shard, [0])
    [second], _ = bench.run(bench.shard(carry=carry)[0], [1], carry)
    assert [steps_of(track) for track in first.trajectories] == [[(0, 1, "")], [], []]
    assert [steps_of(track) for track in second.trajectories] == [
        [(1, 3, ""), (4, 2, "limit")],
        [(2, 3, ""), (5, 1, "limit")],
        [(3, 1, "end")],
    ]
    assert second.agent_returns == {"a": [6], "b": [6], "c": [4]}
    assert as_bytes([second]) == as_bytes(bench.run(shard, [1], carry)[0])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (["reward", "nan"], "gave 0 a NaN or infinite reward: environment 0, at step 1 of its episode 0"),
        (["observation", ["inf"]], "gave 0 a NaN or infinite observation"),
        (["observation", [1, 2]], r"gave 0 a bad observation: .* found the shape \(2,\)"),
    ],
)
def test_a_bad_value_is_refused_with_its_agent(spoil, cause):
    bench = Bench(EnvConfig(factory=SHIFTS.factory, kwargs={"spoil": spoil}))
    with pytest.raises(UnfixableError, match=cause):
        bench.run(bench.shard()[0], [0])


@pytest.mark.parametrize(
    ("policies", "share", "parts"),
    [
        ([], True, {"a": "abc"}),
        ([], False, {"a": "a", "b": "b", "c": "c"}),
        ([("x", ["c", "a"])], True, {"x": "ac", "b": "b"}),
        ([("x", ["b"]), ("rest", ["*"])], False, {"x": "b", "rest": "ac"}),
    ],
)
def test_agents_map_to_shared_or_separate_policies(policies, share, parts):
    assert {p.name: "".join(p.agents) for p in group_agents(describe_env(TABLE), policies, share=share).groups} == parts


@pytest.mark.parametrize(
    ("recipe", "policies", "cause"),
    [
        (TABLE, [("x", ["d"])], "'d' matches no agent; the environment has a, b, c"),
        (TABLE, [("x", ["[ab]"])], "matches no agent"),
        (TABLE, [("x", ["*"]), ("y", ["a"])], "earlier policies have taken all the agents of y"),
        (TABLE, [("b", ["a"])], "two policies have the name b"),
        (SHIFTS, [("x", ["*"])], "0 and 1 cannot share the policy x"),
        (EnvConfig(id="CartPole-v1"), [("x", ["*"])], "is not a PettingZoo one"),
    ],
)
def test_a_mapping_that_cannot_work_is_refused(recipe, policies, cause):
    with pytest.raises(UnfixableError, match=cause):
        group_agents(describe_env(recipe), policies, share=True)


def test_a_policy_for_other_agents_is_refused():
    with pytest.raises(UnfixableError, match=r"is for the agents a, b, c, but .* now has player_1, player_2"):
        make_env(EnvConfig(factory="pettingzoo.classic.tictactoe.tictactoe:env"), describe_env(TABLE))


def test_a_game_can_be_checked_for_leaks_with_legal_moves():
    game = EnvConfig(factory="pettingzoo.classic.tictactoe.tictactoe:raw_env")  # It raises on an illegal one.
    assert check_determinism(game, seed=0, episodes=5, max_steps=20) == DeterminismReport(0, 0)
