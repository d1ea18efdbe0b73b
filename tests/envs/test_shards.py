import numpy as np
import pytest

from rollcast.envs.factory import EnvConfig, make_env
from rollcast.envs.global_generators import isolated
from rollcast.errors import UnfixableError
from tests.envs.shard_runner import ShardRunner, as_bytes

WALK = "tests.helpers.toy_envs:walk"


@pytest.mark.parametrize(
    "env_config",
    [
        EnvConfig(factory=WALK),
        EnvConfig(factory=WALK, kwargs={"length": 10}),
        EnvConfig(factory=WALK, kwargs={"leaks": True}, fresh_each_episode=True),
        EnvConfig(factory="tests.helpers.toy_envs:ContinuousBandit"),
        EnvConfig(
            factory="tests.helpers.space_envs:RandomObservations",
            kwargs={"observations": "everything", "actions": "everything"},
        ),
        EnvConfig(factory="tests.helpers.pettingzoo_envs:ScriptedParallelEnv"),
        EnvConfig(factory="examples.many_agents.harbour:Harbour"),
        EnvConfig(factory="pettingzoo.classic.tictactoe.tictactoe:env"),
        EnvConfig(id="CartPole-v1"),
        EnvConfig(id="Pendulum-v1"),
        EnvConfig(id="FrozenLake-v1"),
        EnvConfig(id="LunarLander-v3"),
        EnvConfig(id="BipedalWalker-v3", kwargs={"max_episode_steps": 25}, fresh_each_episode=True),
    ],
    ids=str,
)
def test_a_shard_that_moves_after_every_round_collects_the_same_bytes(env_config):
    runner, moved, state = ShardRunner(env_config), [], []
    for number in range(7):
        shard, reason = runner.restore(state)
        assert reason is None
        rollouts, state = runner.collect(shard, [number], state)
        moved += rollouts
    assert as_bytes(moved) == as_bytes(runner.collect(runner.new_shard(), range(7))[0])


@pytest.mark.parametrize(
    ("env_config", "reason"),
    [
        (EnvConfig(factory=WALK, kwargs={"unseeded": True}), "has randomness that reset(seed) does not set"),
        (EnvConfig(factory=WALK, kwargs={"leaks": True}), "env.freshEachEpisode"),
        (EnvConfig(factory=WALK, max_replay_steps=1), "longer than env.maxReplaySteps (1)"),
    ],
)
def test_a_shard_that_cannot_be_restored_says_why_and_starts_new_episodes(env_config, reason):
    runner = ShardRunner(env_config)
    with isolated(always=True):  # The unseeded environment draws from `random`.
        _, state = runner.collect(runner.new_shard(), range(4))
        shard, found_reason = runner.restore(state)
        first, second = (rollout.trajectories[0] for rollout in runner.collect(shard, [4, 5], state)[0])
    assert reason in found_reason
    assert first.restarted.any()
    assert not first.observations[0, first.restarted, 1].any()  # Their step counters are at zero.
    assert not second.restarted.any()


@pytest.mark.parametrize("part", ["observation", "reward"])
def test_a_resimulation_that_diverges_only_in_the_middle_is_caught(monkeypatch, part):
    runner = ShardRunner(EnvConfig(factory=WALK), num_envs=1, steps=4)
    _, state = runner.collect(runner.new_shard(), [0])
    walk = type(make_env(runner.config.env).unwrapped)
    real_step = walk.step

    def step(self, action):
        observation, reward, *rest = real_step(self, action)
        diverges = self._time == 2
        return observation + (diverges and part == "observation"), reward + (diverges and part == "reward"), *rest

    monkeypatch.setattr(walk, "step", step)
    assert "differed when it was resimulated" in runner.restore(state)[1]


def test_first_observations_differ_between_all_environments_episodes_and_seeds():
    firsts = []
    for seed in (0, 1):
        runner = ShardRunner(EnvConfig(factory=WALK, kwargs={"length": 1}), num_envs=8, seed=seed)
        firsts += [
            runner.collect(runner.new_shard(index), [0])[0][0].trajectories[0].observations[..., 0]
            for index in range(8)
        ]
    assert len(np.unique(firsts)) == 2 * 8 * 8 * 11


def test_no_transition_crosses_a_reset_and_a_time_limit_keeps_its_final_observation():
    runner = ShardRunner(EnvConfig(factory=WALK, kwargs={"length": 4}), num_envs=2)
    [rollout], _ = runner.collect(runner.new_shard(), [0])
    [trajectory] = rollout.trajectories
    assert trajectory.observations[:, 0, 1].tolist() == [0, 0.25, 0.5, 0.75] * 2 + [0, 0.25, 0.5]
    assert trajectory.truncated[:, 0].nonzero()[0].tolist() == [3, 7]
    assert trajectory.final_observations[:, 1].tolist() == [1] * 4
    assert rollout.returns == [trajectory.rewards[start : start + 4, env].sum() for start in (0, 4) for env in (0, 1)]


def test_new_env_kwargs_take_effect_with_each_environments_next_episode_wherever_the_shard_runs():
    runner, short = ShardRunner(EnvConfig(factory=WALK, kwargs={"length": 7, "edge": 99}), num_envs=1), '{"length": 2}'
    shard = runner.new_shard()
    _, state = runner.collect(shard, [0])
    moved = [runner.collect(one, [1], state, short) for one in (shard, runner.restore(state, env_kwargs=short)[0])]
    assert as_bytes(moved[0][0]) == as_bytes(moved[1][0])
    [rollout], [episode] = moved[0]
    assert (rollout.trajectories[0].done.nonzero()[0].tolist(), episode.env_kwargs) == ([3, 5, 7, 9], short)


def test_an_observation_of_another_shape_is_refused(monkeypatch):
    runner = ShardRunner(EnvConfig(factory=WALK))
    shard = runner.new_shard()
    monkeypatch.setattr("tests.helpers.toy_envs.Walk._observe", lambda _: np.zeros(1))
    with pytest.raises(
        UnfixableError, match=r"expected one observation in Box\(\(2,\), float64\); found the shape \(1,\)"
    ):
        shard.collect(0, runner.sample)


def test_a_reward_that_is_not_finite_is_refused_with_its_environment_and_step(monkeypatch, tmp_path):
    runner = ShardRunner(EnvConfig(factory=WALK))
    shard = runner.new_shard(index=2)
    monkeypatch.setenv("TOY_FAULT", "step:nan:1")
    monkeypatch.setenv("TOY_DIR", str(tmp_path))
    with pytest.raises(UnfixableError, match="NaN or infinite reward: environment 6, at its step 50"):
        shard.collect(5, runner.sample)
