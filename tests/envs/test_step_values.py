"""What an environment's `reset` and `step` may return, and what is refused by name."""

import numpy as np
import pytest

from rollcast.envs.factory import EnvConfig, make_env
from rollcast.envs.probe import describe_env
from rollcast.errors import UnfixableError
from tests.envs.shard_runner import ShardRunner
from tests.helpers.awkward_envs import awkward
from tests.helpers.warnings import collected_warnings

BYTES = np.uint8([1, 2])


def first_trajectory(env, num_envs=1, steps=2):
    runner = ShardRunner(EnvConfig(**env), num_envs=num_envs, steps=steps)
    return runner.collect(runner.new_shard(), [0])[0][0].trajectories[0]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((np.array([0.2, 1]), 0, False, False, {}), "the value 0.2 would become 0"),
        (([300, 1], 0, False, False, {}), "the value 300 would become 44"),
        ((["a", "b"], 0, False, False, {}), "expected numbers"),
        ((BYTES[:1], 0, False, False, {}), r"found the shape \(1,\)"),
        ((BYTES, 0, False, {}), "returned 4 values from step.*old gym package"),
        (None, "returned None from step"),
        ((BYTES, np.zeros(2), False, False, {}), r"a reward that is an array of shape \(2,\)"),
        ((BYTES, None, False, False, {}), "a reward that is None"),
        ((BYTES, "1", False, False, {}), "a reward that is '1'"),
        ((BYTES, 0, [False, False], False, {}), "a `terminated` that is a list of length 2"),
        ((BYTES, 0, False, {}, {}), "a `truncated` that is a dict"),
        ((BYTES, 0, 0.5, False, {}), "a `terminated` that is 0.5"),
    ],
)
def test_a_value_that_would_be_corrupted_is_refused_by_name(result, message):
    with pytest.raises(UnfixableError, match=f"Scripted.*{message}"):
        first_trajectory(awkward("Scripted", result=result))


@pytest.mark.parametrize(
    "result",
    [
        (np.array([1.0, 2.0]), np.array([3.0]), np.array([False]), np.False_, {}),
        ([1, 2], [3], 0, None, None),
        [BYTES, np.float32(3), False, False, {}],
    ],
)
def test_a_value_that_loses_nothing_is_taken(result):
    trajectory = first_trajectory(awkward("Scripted", result=result))
    assert trajectory.observations[1].tolist() == [[1, 2]]
    assert (trajectory.rewards.tolist(), trajectory.done.any()) == ([[3], [3]], False)


def test_a_reset_of_the_old_api_is_named():
    with pytest.raises(UnfixableError, match=r"should take `seed`.*old gym package"):
        describe_env(EnvConfig(**awkward("OldReset", result=None)))


def test_a_batch_that_names_no_autoreset_mode_is_caught_if_it_resets_in_the_same_step():
    with pytest.raises(UnfixableError, match=r"names no autoreset mode.*resets in the same step"):
        first_trajectory(awkward("unnamed_autoreset_batch", mode="SameStep") | {"batched": True}, 2, 10)
    with collected_warnings() as warnings:
        first_trajectory(awkward("unnamed_autoreset_batch", mode="NextStep") | {"batched": True}, 2, 10)
    assert "names no autoreset mode" in warnings[0]


def test_a_wrapper_with_statistics_is_warned_of_inside_a_factory():
    with collected_warnings() as warnings:
        describe_env(EnvConfig(**awkward("normalized_cartpole")))
    assert "has the wrapper NormalizeObservation, whose statistics are not saved" in warnings[0]


def test_a_reward_for_an_agent_that_has_left_is_warned_of(monkeypatch):
    from tests.helpers.pettingzoo_envs import ScriptedParallelEnv

    def step(self, actions, honest=ScriptedParallelEnv.step):
        observations, rewards, *rest = honest(self, actions)
        return observations, {1: 5} | rewards, *rest

    monkeypatch.setattr(ScriptedParallelEnv, "step", step)
    with collected_warnings() as warnings:
        first_trajectory({"factory": "tests.helpers.pettingzoo_envs:ScriptedParallelEnv"}, steps=4)
    assert "gave a reward to 1 when that agent was not in the episode" in warnings[0]


def test_a_list_in_the_job_reaches_a_wrapper_as_the_tuple_that_it_declares():
    wrappers = [{"name": "ResizeObservation", "kwargs": {"shape": [6, 5]}}]
    env = make_env(EnvConfig(**awkward("Board", shape=[12, 10, 3], dtype="uint8"), wrappers=wrappers))
    assert env.reset(seed=0)[0].shape == (6, 5, 3)


def test_a_batched_atari_game_is_recorded_as_it_is_played():
    """ALE's batches press FIRE at a reset, and its single games do not."""
    game = {"id": "ALE/Breakout-v5", "atari": True, "batched": True}
    plain, recorded = (make_env(EnvConfig(**game, kwargs=kwargs)) for kwargs in ({}, {"render_mode": "rgb_array"}))
    assert np.array_equal(plain.reset(seed=0)[0], recorded.reset(seed=0)[0])
    screens = set()
    for _ in range(10):
        assert np.array_equal(plain.step(0)[0], recorded.step(0)[0])
        screens.add(recorded.render().tobytes())
    assert recorded.render().shape == (210, 160, 3)
    assert len(screens) > 5  # The ball is in play.
