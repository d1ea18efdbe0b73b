"""Batched simulators, in each of Gymnasium's autoreset modes."""

import numpy as np
import pytest

from rollcast.algorithms.replay import Replay
from rollcast.envs.determinism import check_determinism
from rollcast.envs.factory import EnvConfig, describe_env
from rollcast.errors import UnfixableError
from tests.envs.bench import Bench, as_bytes

MODES = ["NextStep", "SameStep", "Disabled"]


def clocks(mode, **settings):
    if mode is None:
        return EnvConfig(factory="tests.helpers.space_envs:StepCounter", kwargs=settings)
    return EnvConfig(factory="tests.helpers.space_envs:vector_env", kwargs={"mode": mode, **settings}, batched=True)


@pytest.mark.parametrize("steps", [1, 2, 7])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("mode", [*MODES, None])
def test_no_stored_transition_crosses_a_reset(mode, nested, steps):
    bench = Bench(clocks(mode, nested=nested), envs=3, steps=steps)
    spaces, rollouts = bench.cast.groups[0].spaces, bench.run(bench.shard()[0], range(42 // steps))[0]
    replay = Replay(spaces, 1000, 3, prioritized=False)
    for rollout in rollouts:
        replay.add(rollout.trajectories[0])
    one, whole = (replay.sample(np.arange(len(replay)), n, 1.0) for n in (1, 9))
    before, after = (spaces.flatten(records)[:, 0] for records in (one.observations, one.following))
    going = one.discounts > 0
    assert len(replay) == 126 if mode != "NextStep" else 80 < len(replay) < 126
    assert (one.rewards[:, 0] == before + 1).all()
    assert (after[going] == before[going] + 1).all()
    assert (set(after[going]), set(before[~going])) == ({1, 2, 3, 4}, {0, 1})
    # The steps of an episode are linked across rounds, and to no other episode's.
    rewards = [[r for r in row if r] for row in whole.rewards.tolist()]
    assert all(row == list(range(int(row[0]), int(row[0]) + len(row))) for row in rewards)
    assert [1, 2, 3, 4] in rewards
    returns = [value for rollout in rollouts for value in rollout.returns]
    lengths = [value for rollout in rollouts for value in rollout.infos.get("length", [])]
    assert returns == [n * (n + 1) / 2 for n in lengths] and set(lengths) == {1, 2, 3, 4}
    assert [v for rollout in rollouts for v in rollout.infos.get("nested/odd", [])] == [n % 2 for n in lengths]


@pytest.mark.parametrize(
    "recipe",
    [
        *map(clocks, MODES),
        clocks("SameStep", env="RandomObservations", observations="cameras", actions="dials"),
        EnvConfig(id="CartPole-v1", batched=True),
        EnvConfig(id="ALE/Pong-v5", batched=True, atari=True),
    ],
    ids=lambda recipe: f"{recipe}{recipe.kwargs.get('mode', '')}",
)
def test_a_batch_that_moves_collects_the_same_bytes(recipe):
    bench = Bench(recipe, envs=2)
    shard, _ = bench.shard()
    _, carry = bench.run(shard, range(3))
    moved, reason = bench.shard(carry=carry)
    assert reason is None
    assert as_bytes(bench.run(moved, [3], carry)[0]) == as_bytes(bench.run(shard, [3], carry)[0])


def test_a_batch_that_has_run_too_long_to_replay_says_so_and_starts_new_episodes():
    bench = Bench(EnvConfig(id="CartPole-v1", batched=True, max_replay_steps=15))
    shard, reason = bench.shard(carry=bench.run(bench.shard()[0], range(2))[1])
    assert "batched simulator of shard 0 could not be replayed: it had done more than env.maxReplaySteps" in reason
    assert shard.collect(2, bench.sample).trajectories[0].restarted.all()


def test_new_settings_start_the_whole_batch_anew():
    bench = Bench(clocks("SameStep"))
    shard, _ = bench.shard()
    shard.collect(0, bench.sample)
    rollout = shard.collect(1, bench.sample, '{"mode": "Disabled"}')
    assert rollout.trajectories[0].restarted.all() and not rollout.trajectories[0].observations[0].any()


@pytest.mark.parametrize("mode", [*MODES, None])
def test_a_nan_in_a_final_observation_is_refused_with_its_part_and_step(mode):
    bench = Bench(clocks(mode, nested=True, nan_at=3))
    with pytest.raises(UnfixableError, match=r"NaN or infinite observation\.time: environment 6, at its step 3"):
        bench.shard(index=2)[0].collect(0, bench.sample)


@pytest.mark.parametrize("mode", MODES)
def test_a_batch_is_evaluated_and_checked_as_one_environment(mode):
    found = check_determinism(clocks(mode), seed=0, episodes=8, max_steps=10)
    assert (found.nondeterministic, found.history_dependent) == (0, 0)


def test_a_factory_that_gives_no_batch_is_refused():
    with pytest.raises(UnfixableError, match="should return a VectorEnv; it returned dict"):
        describe_env(EnvConfig(factory="builtins:dict", batched=True))


def test_atari_has_the_same_spaces_singly_and_in_batches():
    single, batched = (describe_env(EnvConfig(id="ALE/Pong-v5", atari=True, batched=flag)) for flag in (False, True))
    space = single.groups[0].spaces.observation
    assert (single, space.shape, space.dtype, space.image.axis) == (batched, (4, 84, 84), "uint8", 1)
