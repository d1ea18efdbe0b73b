import numpy as np
import pytest

from rollcast.envs.factory import EnvConfig
from rollcast.errors import UnfixableError
from tests.envs.shard_runner import ShardRunner, as_bytes

PARALLEL = EnvConfig(factory="tests.helpers.pettingzoo_envs:ScriptedParallelEnv")
TURN_BASED = EnvConfig(factory="tests.helpers.pettingzoo_envs:ScriptedAECEnv")


def steps_of(trajectory, column=0):
    """Lists each transition of a column as (first observed value, reward, how it ended)."""
    length, ends = (
        trajectory.lengths[column],
        np.where(trajectory.truncated, "limit", np.where(trajectory.done, "end", "")),
    )
    fields = trajectory.observations[..., 0], trajectory.rewards, ends
    return list(zip(*(field[:length, column].tolist() for field in fields), strict=True))


def test_agents_that_step_together_may_differ_arrive_and_leave():
    runner = ShardRunner(PARALLEL, num_envs=1, steps=5)
    [rollout], _ = runner.collect(runner.new_shard(), [0])
    continuous, discrete = rollout.trajectories
    assert [(group.name, group.agents) for group in runner.env_spec.groups] == [("0", ("0", "2")), ("1", ("1",))]
    assert steps_of(continuous, 0) == [(0, 1, ""), (1, 2, ""), (2, 3, ""), (3, 4, "limit"), (0, 1, "")]
    assert steps_of(continuous, 1) == [(2, 3, ""), (3, 4, "limit")]
    assert steps_of(discrete) == [(10, 1, ""), (11, 2, "end"), (10, 1, "")]
    assert (continuous.final_observations.tolist(), discrete.observations[3, 0, 0]) == ([[4], [4]], 11)
    assert (rollout.agent_returns, rollout.returns) == ({"0": [10], "1": [3], "2": [7]}, [20 / 3])


def test_in_a_turn_based_game_a_transition_runs_to_the_agents_next_turn_even_across_rounds_and_actors():
    runner = ShardRunner(TURN_BASED, num_envs=1, steps=3, share=False)
    shard = runner.new_shard()
    [first], state = runner.collect(shard, [0])
    [second], _ = runner.collect(runner.restore(state)[0], [1], state)
    assert [steps_of(trajectory) for trajectory in first.trajectories] == [[(0, 1, "")], [], []]
    assert [steps_of(trajectory) for trajectory in second.trajectories] == [
        [(1, 3, ""), (4, 2, "limit")],
        [(2, 3, ""), (5, 1, "limit")],
        [(3, 1, "end")],
    ]
    assert second.agent_returns == {"a": [6], "b": [6], "c": [4]}
    assert as_bytes([second]) == as_bytes(runner.collect(shard, [1], state)[0])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (["reward", "nan"], "gave 0 a NaN or infinite reward: environment 0, at step 1 of its episode 0"),
        (["observation", ["inf"]], "gave 0 a NaN or infinite observation"),
        (["observation", [1, 2]], r"gave 0 a bad observation: .* found the shape \(2,\)"),
    ],
)
def test_a_bad_value_is_refused_with_its_agent(spoil, cause):
    runner = ShardRunner(EnvConfig(factory=PARALLEL.factory, kwargs={"spoil": spoil}))
    with pytest.raises(UnfixableError, match=cause):
        runner.collect(runner.new_shard(), [0])
