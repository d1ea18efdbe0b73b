import gymnasium
import numpy as np
import pytest

from rollcast.envs.factory import EnvConfig, describe_env, make_env
from rollcast.envs.gymnasium_spaces import spaces_of
from rollcast.errors import UnfixableError
from tests.envs.bench import Bench, as_bytes

WALK = "tests.helpers.toy_envs:walk"


@pytest.mark.parametrize(
    "recipe",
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
def test_a_shard_that_moves_after_every_round_collects_the_same_bytes(recipe):
    bench, moved, carry = Bench(recipe), [], []
    for number in range(7):
        shard, reason = bench.shard(carry=carry)
        assert reason is None
        rollouts, carry = bench.run(shard, [number], carry)
        moved += rollouts
    assert as_bytes(moved) == as_bytes(bench.run(bench.shard()[0], range(7))[0])


@pytest.mark.parametrize(
    ("recipe", "reason"),
    [
        (EnvConfig(factory=WALK, kwargs={"unseeded": True}), "has randomness that reset(seed) does not set"),
        (EnvConfig(factory=WALK, kwargs={"leaks": True}), "env.freshEachEpisode"),
        (EnvConfig(factory=WALK, max_replay_steps=1), "longer than env.maxReplaySteps (1)"),
    ],
)
def test_a_shard_that_cannot_be_restored_says_why_and_starts_new_episodes(recipe, reason):
    bench = Bench(recipe)
    _, carry = bench.run(bench.shard()[0], range(4))
    shard, why = bench.shard(carry=carry)
    first, second = (rollout.trajectories[0] for rollout in bench.run(shard, [4, 5], carry)[0])
    assert reason in why
    assert first.restarted.any()
    assert not first.observations[0, first.restarted, 1].any()  # Their clocks are at zero.
    assert not second.restarted.any()


@pytest.mark.parametrize("part", ["observation", "reward"])
def test_a_replay_that_strays_only_in_the_middle_is_caught(monkeypatch, part):
    bench = Bench(EnvConfig(factory=WALK), envs=1, steps=4)
    _, carry = bench.run(bench.shard()[0], [0])
    walk = type(make_env(bench.layout.env).unwrapped)
    honest = walk.step

    def step(self, action):
        observation, reward, *rest = honest(self, action)
        stray = self._time == 2
        return observation + (stray and part == "observation"), reward + (stray and part == "reward"), *rest

    monkeypatch.setattr(walk, "step", step)
    assert "differed when it was replayed" in bench.shard(carry=carry)[1]


def test_first_observations_differ_between_all_environments_episodes_and_seeds():
    firsts = []
    for seed in (0, 1):
        bench = Bench(EnvConfig(factory=WALK, kwargs={"length": 1}), envs=8, seed=seed)
        firsts += [
            bench.run(bench.shard(index)[0], [0])[0][0].trajectories[0].observations[..., 0] for index in range(8)
        ]
    assert len(np.unique(firsts)) == 2 * 8 * 8 * 11


def test_no_transition_crosses_a_reset_and_a_time_limit_keeps_its_final_observation():
    bench = Bench(EnvConfig(factory=WALK, kwargs={"length": 4}), envs=2)
    [rollout], _ = bench.run(bench.shard()[0], [0])
    [track] = rollout.trajectories
    assert track.observations[:, 0, 1].tolist() == [0, 0.25, 0.5, 0.75] * 2 + [0, 0.25, 0.5]
    assert track.truncated[:, 0].nonzero()[0].tolist() == [3, 7]
    assert track.final_observations[:, 1].tolist() == [1] * 4
    assert rollout.returns == [track.rewards[start : start + 4, env].sum() for start in (0, 4) for env in (0, 1)]


def test_new_settings_take_effect_with_each_environments_next_episode_wherever_the_shard_runs():
    bench, short = Bench(EnvConfig(factory=WALK, kwargs={"length": 7, "edge": 99}), envs=1), '{"length": 2}'
    shard, _ = bench.shard()
    _, carry = bench.run(shard, [0])
    moved = [bench.run(one, [1], carry, short) for one in (shard, bench.shard(carry=carry, settings=short)[0])]
    assert as_bytes(moved[0][0]) == as_bytes(moved[1][0])
    [rollout], [episode] = moved[0]
    assert (rollout.trajectories[0].done.nonzero()[0].tolist(), episode.env_kwargs) == ([3, 5, 7, 9], short)


def test_an_observation_of_another_shape_is_refused(monkeypatch):
    bench = Bench(EnvConfig(factory=WALK))
    shard, _ = bench.shard()
    monkeypatch.setattr("tests.helpers.toy_envs.Walk._observe", lambda _: np.zeros(1))
    with pytest.raises(UnfixableError, match=r"an observation of shape \(1,\), which is not in Box\(\(2,\)"):
        shard.collect(0, bench.sample)


def test_a_reward_that_is_not_finite_is_refused_with_its_place(monkeypatch, tmp_path):
    bench = Bench(EnvConfig(factory=WALK))
    shard, _ = bench.shard(index=2)
    monkeypatch.setenv("TOY_FAULT", "step:nan:1")
    monkeypatch.setenv("TOY_DIR", str(tmp_path))
    with pytest.raises(UnfixableError, match="NaN or infinite reward: environment 6, at its step 50"):
        shard.collect(5, bench.sample)


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        (EnvConfig(id="Nope-v0"), "`Nope` doesn't exist"),
        (EnvConfig(id="no_module:Nope-v0"), "No module named 'no_module'"),
        (EnvConfig(factory="tests.helpers.toy_envs:nope"), "tests.helpers.toy_envs has no nope"),
        (EnvConfig(factory="builtins:dict"), "should return one Gymnasium or PettingZoo environment; it returned dict"),
        (EnvConfig(factory="gymnasium:make_vec", kwargs={"id": "CartPole-v1"}), "it returned CartPoleVectorEnv"),
        (
            EnvConfig(factory="tests.helpers.toy_envs:text_observations"),
            r"the observation space\['words'\] Text.* is not supported",
        ),
    ],
)
def test_an_environment_that_cannot_work_is_refused_by_name(recipe, cause):
    with pytest.raises(UnfixableError, match=cause):
        Bench(recipe)


def test_an_environment_whose_spaces_have_changed_is_refused():
    with pytest.raises(
        UnfixableError, match=r"is for observations in Box\(\(4,\).* now has observations in Box\(\(6,\)"
    ):
        make_env(EnvConfig(id="Acrobot-v1"), describe_env(EnvConfig(id="CartPole-v1")))


@pytest.mark.parametrize(
    "space",
    [
        gymnasium.spaces.Box(-0.1, 0.3, (2, 3), np.float32),
        gymnasium.spaces.Box(-0.1, 0.3, (), np.float64),
        gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32),
        gymnasium.spaces.Box(0, 5, (2,), np.uint8),
    ],
    ids=str,
)
def test_any_output_becomes_a_member_of_the_action_space(space):
    env = gymnasium.make("CartPole-v1")
    env.action_space = space
    described = spaces_of(env).action
    outputs = np.random.default_rng(0).normal(0, 100, (20, described.size)).astype(np.float32)
    assert all(map(space.contains, described.to_env_actions(outputs)))
