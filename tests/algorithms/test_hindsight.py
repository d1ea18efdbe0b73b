from dataclasses import replace

import numpy as np
import pytest

from examples.hindsight.bits import BitFlipping
from rollcast.algorithms.hindsight import HindsightReplay
from rollcast.algorithms.replay_buffer import ReplayBuffer
from rollcast.envs.gymnasium_spaces import spaces_of
from rollcast.errors import UnfixableError
from rollcast.spec.training import Training
from tests.helpers.algorithms import trajectory
from tests.helpers.reference import HARBOUR, resumed, state_bytes, train, walk_training

BITS = {"factory": "examples.hindsight.bits:BitFlipping", "kwargs": {"bits": 3}}
DQN = {"learningStarts": 0, "updatesPerStep": 0.1, "batchSize": 16, "bufferSize": 150, "hindsight": {}}
SPACES, GOAL = spaces_of(BitFlipping(3)), [0, 1, 0]
PATH = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]]


class NeverTerminal(BitFlipping):
    compute_terminated = None


class OneGoalAtATime(BitFlipping):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return float((achieved_goal == desired_goal).all()) - 1


class WithoutReward(BitFlipping):
    compute_reward = None


class RewardFromATask(WithoutReward):
    def __init__(self, bits):
        super().__init__(bits)
        self.compute_reward = BitFlipping(bits).compute_reward


def variant(name):
    return BITS | {"factory": f"tests.algorithms.test_hindsight:{name}"}


def relabelled(uniforms, n_step=1, env=BITS, strategy="future", **changes):
    """Replays the first step of an episode along PATH, which misses its goal, once for each pair of uniforms."""
    packed = np.array([SPACES.pack({"achieved_goal": bits, "desired_goal": GOAL}) for bits in [*PATH[:3], GOAL]])
    last = SPACES.pack({"achieved_goal": PATH[3], "desired_goal": GOAL})
    steps = trajectory([[-1]] * 3, done=[[0], [0], [1]])
    replay = ReplayBuffer(SPACES, 8, 1, prioritized=False, episodes=True)
    replay.add(replace(steps, observations=packed[:, None], final_observations=packed[:0], terminal_observations=last))
    job = walk_training(env=env, algorithm={"dqn": {"hindsight": {"strategy": strategy}}}, **changes)
    slots = np.zeros(len(uniforms), int)
    batch = replay.read(slots, n_step, 0.5)
    HindsightReplay(Training.model_validate(job), SPACES, replay).relabel(batch, slots, np.array(uniforms), 0.5)
    assert batch.observations[:, :3].tolist() == [PATH[0]] * len(slots)
    assert np.array_equal(batch.observations[:, 3:], batch.next_observations[:, 3:])
    assert replay.read(slots, 1, 0.5).observations[0, 3:].tolist() == GOAL
    columns = batch.observations[:, 3:], batch.rewards, batch.discounts, batch.next_observations[:, :3]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def test_four_of_five_rows_get_a_later_goal_with_its_reward():
    assert relabelled([[0.8, 0], [0.79, 0.33], [0, 0.34], [0, 0.99]]) == [
        (GOAL, [-1], 0.5, PATH[1]),
        (PATH[1], [0], 0, PATH[1]),
        (PATH[2], [-1], 0.5, PATH[1]),
        (PATH[3], [-1], 0.5, PATH[1]),  # That is the terminal observation, and not the next episode's first.
    ]


def test_several_steps_end_where_the_new_goal_is_reached():
    assert relabelled([[0, 0.5], [0, 0.9]], n_step=3) == [
        (PATH[2], [-1, 0, 0], 0, PATH[2]),
        (PATH[3], [-1, -1, 0], 0, PATH[3]),
    ]
    assert relabelled([[0, 0]], n_step=2, env=variant("NeverTerminal")) == [(PATH[1], [0, -1], 0.25, PATH[2])]


def test_the_final_strategy_takes_the_last_step_and_rewards_are_clipped():
    assert relabelled([[0, 0]], strategy="final", env=variant("RewardFromATask"), rewardClip={"min": -0.25}) == [
        (PATH[3], [-0.25], 0.5, PATH[1])
    ]


@pytest.mark.parametrize("batched", [False, True])
def test_it_resumes_exactly_after_the_buffer_has_wrapped(tmp_path, batched):
    env = {"factory": "tests.algorithms.test_hindsight:vector_bits", "batched": True} if batched else BITS
    document = walk_training(env=env, algorithm={"dqn": DQN}, steps=448, rolloutSteps=4)
    state = train(document)
    assert state_bytes(resumed(document, 9, tmp_path)) == state_bytes(state)
    kept = state.policies.algorithms[0].replay.read(np.arange(150), 1, 0.5)
    reached = kept.next_observations[kept.discounts == 0]
    assert len(reached) > 5
    assert np.array_equal(reached[:, :3], reached[:, 3:])


def vector_bits(num_envs):
    from gymnasium.vector import SyncVectorEnv

    class Batch(SyncVectorEnv):
        compute_reward = BitFlipping.compute_reward

    return Batch([lambda: BitFlipping(3)] * num_envs)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"id": "CartPole-v1"}, "needs a Dict observation with an array as achieved_goal"),
        (HARBOUR, "hindsight replay is for Gymnasium environments"),
        (variant("WithoutReward"), "hindsight needs compute_reward"),
        (variant("OneGoalAtATime"), "should return a finite reward for each of a batch of goals"),
    ],
)
def test_an_environment_that_does_not_fit_is_refused(env, cause):
    with pytest.raises(UnfixableError, match=cause):
        train(walk_training(env=env, algorithm={"dqn": DQN}), rounds=0 if "needs" in cause else 1)
