"""Environments with `get_state` and `set_state` move between actors without resimulation."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

import rollcast
from rollcast.envs.factory import EnvConfig
from rollcast.envs.shard_state import pack_shard_states, resimulation_steps, unpack_shard_states
from rollcast.envs.state_codec import decode_state, encode_state
from rollcast.errors import UnfixableError
from tests.envs.shard_runner import ShardRunner, as_bytes
from tests.helpers.games import Cues
from tests.helpers.reference import train, walk_training
from tests.helpers.warnings import collected_warnings


class Endless(gymnasium.Env):
    observation_space, action_space, steps = (
        gymnasium.spaces.Box(-np.inf, np.inf, (1,)),
        gymnasium.spaces.Discrete(2),
        0,
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._position = 0.0
        return np.float32([0]), {}

    def step(self, action):
        Endless.steps += 1
        self._position += action + self.np_random.normal()
        return np.float32([self._position]), self._position, False, False, {"position": self._position}

    def get_state(self):
        return self._position

    def set_state(self, state):
        self._position = state


class Forgetful(Endless):
    def set_state(self, state):
        pass


class Uncounted(Endless):
    """Its state leaves out the count of its steps, which matters only when the episode ends."""

    def reset(self, **arguments):
        self._time = 0
        return super().reset(**arguments)

    def step(self, action):
        self._time += 1
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, self._time == 1000, info


def members(num_envs):
    return gymnasium.vector.SyncVectorEnv([Endless] * num_envs)


class Unsavable(Endless):
    def get_state(self):
        return object()


class Poles(CartPoleVectorEnv):
    def get_state(self):
        return self.state, self.steps, self.prev_done

    def set_state(self, state):
        self.state, self.steps, self.prev_done = state


class SavedCues(Cues):
    def get_state(self):
        return dict(vars(self))

    def set_state(self, state):
        vars(self).update(state)


def config_of(name, **settings):
    return EnvConfig(factory=f"tests.envs.test_env_state:{name}", max_replay_steps=1, **settings)


@pytest.mark.parametrize(
    "config",
    [
        config_of("Endless"),
        config_of("Endless", wrappers=[{"name": "TimeLimit", "kwargs": {"max_episode_steps": 37}}]),
        config_of("Poles", batched=True),
        config_of("SavedCues"),
    ],
    ids=["endless", "wrapped", "batched", "agents"],
)
def test_a_shard_moves_exactly_and_takes_no_step_to_get_there(config):
    runner = ShardRunner(config, steps=11)
    rollouts, state = runner.collect(first := runner.new_shard(), range(5))
    [state] = unpack_shard_states(*pack_shard_states([state]))
    steps = Endless.steps
    moved, reason = runner.restore(state)
    assert (reason, Endless.steps, resimulation_steps(state)) == (None, steps, 0)
    assert as_bytes(runner.collect(moved, range(5, 9), state)) == as_bytes(runner.collect(first, range(5, 9), state))
    assert len(state[0].saved) < 1.2 * len(rollouts[0].saved_states[0])


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (config_of("Forgetful"), "did not go on as the first one did"),
        (config_of("Uncounted"), "did not go on as the first one did"),
        (config_of("members", batched=True), "the vector environment itself needs them"),
        (config_of("Unsavable"), "it has a object, and can have only bytes"),
        (
            config_of("Endless", wrappers=[{"name": "FrameStackObservation", "kwargs": {"stack_size": 2}}]),
            "FrameStackObservation has no get_state and set_state of its own",
        ),
    ],
)
def test_methods_that_do_not_restore_the_environment_are_not_used_and_the_run_says_why(config, cause):
    with collected_warnings() as warnings:
        assert not ShardRunner(config).env_spec.saves_state
    assert cause in warnings[0]


@pytest.mark.parametrize(
    ("changes", "used"),
    [({"envState": "never"}, False), ({"spotChecks": False}, False), ({"envState": "always"}, True)],
)
def test_the_job_can_decide_without_a_trial(changes, used):
    steps, document = Endless.steps, walk_training(env={"factory": config_of("Endless").factory}, **changes)
    assert (train(document, rounds=0).policies.spec.env_spec.saves_state, Endless.steps) == (used, steps)


def test_a_job_that_requires_the_methods_is_refused_without_them():
    with pytest.raises(UnfixableError, match="envState is always, but"):
        train(walk_training(envState="always"))


def test_a_fork_into_an_environment_without_the_methods_resimulates(tmp_path):
    training = walk_training(env={"factory": config_of("Endless").factory}, steps=128, checkpoint={"everySteps": 64})
    rollcast.run({"training": training}, tmp_path / "parent", debug=True)
    training["env"]["wrappers"] = [{"name": "RecordEpisodeStatistics"}]
    training["fork"] = {"from": str(tmp_path / "parent"), "steps": 64}
    assert rollcast.run({"training": training}, tmp_path / "fork", debug=True).policy().steps == 128


def test_a_state_keeps_its_types_and_has_limits():
    state = {1: (b"a", [None, 2**100, np.float32(1.5)]), "b": np.arange(3, dtype=np.int8)}
    assert repr(decode_state(encode_state(state))) == repr(state)
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="nested more than 32 deep"):
        encode_state(loop)
