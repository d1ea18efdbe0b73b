"""Batched simulators, in each of Gymnasium's autoreset modes."""

import numpy as np
import pytest

from rollcast.algorithms.replay_buffer import ReplayBuffer
from rollcast.envs.determinism import check_determinism
from rollcast.envs.factory import EnvConfig
from rollcast.errors import UnfixableError
from tests.envs.shard_runner import ShardRunner, as_bytes

MODES = ["NextStep", "SameStep", "Disabled"]


def step_counters(mode, **kwargs):
    if mode is None:
        return EnvConfig(factory="tests.helpers.space_envs:StepCounter", kwargs=kwargs)
    return EnvConfig(factory="tests.helpers.space_envs:vector_env", kwargs={"mode": mode, **kwargs}, batched=True)


@pytest.mark.parametrize("steps", [1, 2, 7])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("mode", [*MODES, None])
def test_no_stored_transition_crosses_a_reset(mode, nested, steps):
    runner = ShardRunner(step_counters(mode, nested=nested), num_envs=3, steps=steps)
    spaces, rollouts = runner.env_spec.groups[0].spaces, runner.collect(runner.new_shard(), range(42 // steps))[0]
    replay = ReplayBuffer(spaces, 1000, 3, prioritized=False)
    for rollout in rollouts:
        replay.add(rollout.trajectories[0])
    one, whole = (replay.read(np.arange(len(replay)), n, 1.0) for n in (1, 9))
    before, after = (spaces.flatten(packed)[:, 0] for packed in (one.observations, one.next_observations))
    not_terminal = one.discounts > 0
    assert len(replay) == 126 if mode != "NextStep" else 80 < len(replay) < 126
    assert (one.rewards[:, 0] == before + 1).all()
    assert (after[not_terminal] == before[not_terminal] + 1).all()
    assert (set(after[not_terminal]), set(before[~not_terminal])) == ({1, 2, 3, 4}, {0, 1})
    # The steps of an episode are linked across rounds, and to no other episode's.
    rewards = [[r for r in row if r] for row in whole.rewards.tolist()]
    assert all(row == list(range(int(row[0]), int(row[0]) + len(row))) for row in rewards)
    assert [1, 2, 3, 4] in rewards
    returns = [value for rollout in rollouts for value in rollout.returns]
    lengths = [value for rollout in rollouts for value in rollout.infos.get("length", [])]
    assert returns == [n * (n + 1) / 2 for n in lengths] and set(lengths) == {1, 2, 3, 4}
    assert [v for rollout in rollouts for v in rollout.infos.get("nested/odd", [])] == [n % 2 for n in lengths]


@pytest.mark.parametrize(
    "env_config",
    [
        *map(step_counters, MODES),
        step_counters("SameStep", env="RandomObservations", observations="cameras", actions="dials"),
        EnvConfig(id="CartPole-v1", batched=True),
        EnvConfig(id="ALE/Pong-v5", batched=True, atari=True),
    ],
    ids=lambda config: f"{config}{config.kwargs.get('mode', '')}",
)
def test_a_vector_env_that_moves_collects_the_same_bytes(env_config):
    runner = ShardRunner(env_config, num_envs=2)
    shard = runner.new_shard()
    _, state = runner.collect(shard, range(3))
    moved, reason = runner.restore(state)
    assert reason is None
    assert as_bytes(runner.collect(moved, [3], state)[0]) == as_bytes(runner.collect(shard, [3], state)[0])


def test_a_vector_env_that_has_run_too_long_to_resimulate_says_so_and_starts_new_episodes():
    runner = ShardRunner(EnvConfig(id="CartPole-v1", batched=True, max_replay_steps=15))
    shard, reason = runner.restore(state=runner.collect(runner.new_shard(), range(2))[1])
    assert (
        "batched simulator of shard 0 could not be resimulated: it had taken more steps than env.maxReplaySteps"
        in reason
    )
    assert shard.collect(2, runner.sample).trajectories[0].restarted.all()


def test_new_env_kwargs_start_the_whole_vector_env_anew():
    runner = ShardRunner(step_counters("SameStep"))
    shard = runner.new_shard()
    shard.collect(0, runner.sample)
    rollout = shard.collect(1, runner.sample, '{"mode": "Disabled"}')
    assert rollout.trajectories[0].restarted.all() and not rollout.trajectories[0].observations[0].any()


@pytest.mark.parametrize("mode", [*MODES, None])
def test_a_nan_in_a_final_observation_is_refused_with_its_part_and_step(mode):
    runner = ShardRunner(step_counters(mode, nested=True, nan_at=3))
    with pytest.raises(UnfixableError, match=r"NaN or infinite observation\.time: environment 6, at its step 3"):
        runner.new_shard(index=2).collect(0, runner.sample)


@pytest.mark.parametrize("mode", MODES)
def test_a_vector_env_is_evaluated_and_checked_as_one_environment(mode):
    found = check_determinism(step_counters(mode), seed=0, episodes=8, max_steps=10)
    assert (found.nondeterministic, found.history_dependent) == (0, 0)
