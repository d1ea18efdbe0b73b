import numpy as np
import pytest

from rollcast.algorithms.replay_buffer import ReplayBuffer
from rollcast.algorithms.sum_tree import SumTree
from rollcast.envs.spaces import Space, Spaces
from tests.helpers.algorithms import trajectory

SPACES = Spaces(Space("Box", (1,), "float32"), Space("Discrete", (), "int64", choices=2))


def replay_of(*trajectories, capacity=100):
    replay = ReplayBuffer(SPACES, capacity, len(trajectories[0].columns), prioritized=True)
    for one in trajectories:
        replay.add(one)
    return replay


def three_steps(replay, capacity=100):
    """By the observation that it starts from: the discounted rewards, where they lead, and the discount there."""
    sample = replay.read(np.arange(replay.oldest, replay.added) % capacity, 3, gamma=0.5)
    columns = sample.rewards @ [1, 0.5, 0.25], sample.next_observations.ravel(), sample.discounts
    return dict(zip(sample.observations.ravel().tolist(), np.stack(columns, axis=1).tolist(), strict=True))


def test_n_step_returns_match_a_calculation_by_hand():
    ends = {"done": [[0], [0], [0], [1], [0], [1], [0]], "truncated": [[0]] * 5 + [[1], [0]], "finals": [77]}
    assert three_steps(replay_of(trajectory([[1], [2], [4], [8], [16], [32], [64]], **ends))) == {
        0: [1 + 1 + 1, 3, 0.125],
        1: [2 + 2 + 2, 4, 0],  # It ends in a terminal state.
        2: [4 + 4, 4, 0],
        3: [8, 4, 0],
        4: [16 + 16, 77, 0.25],  # A time limit bootstraps from its final observation.
        5: [32, 77, 0.5],
        6: [64, 7, 0.5],  # The next has not arrived.
    }


@pytest.mark.parametrize(
    ("second", "joined"), [({"round": 1}, True), ({"round": 2}, False), ({"round": 1, "restarted": [1, 1]}, False)]
)
def test_n_step_returns_run_on_into_a_columns_next_round_but_never_across_a_gap(second, joined):
    found = three_steps(replay_of(trajectory([[1, 10]]), trajectory([[2, 20], [4, 0]], lengths=[2, 1], **second)))
    assert (found[0], found[100]) == (([3, 12, 0.125], [20, 111, 0.25]) if joined else ([1, 1, 0.5], [10, 101, 0.5]))


@pytest.mark.parametrize("capacity", [1, 3, 5])
def test_a_full_buffer_holds_the_newest_and_they_are_as_they_would_be_in_a_large_one(capacity):
    trajectories = [trajectory([[1 + number, 2], [3, 4]], round=number) for number in range(4)]
    small, large = (
        three_steps(replay_of(*trajectories, capacity=capacity), capacity),
        three_steps(replay_of(*trajectories)),
    )
    assert small == dict(list(large.items())[-capacity:])


def test_priority_weights_match_a_calculation_by_hand():
    priorities, slots = SumTree(3), np.arange(3)
    priorities.update(slots, np.array([1, -4, 25.0]), alpha=0.5)
    assert (*priorities.leaves, priorities.max_priority) == pytest.approx([1, 2, 5, 5], abs=1e-5)
    # The probabilities are 1/8, 2/8 and 5/8, and a weight is (3 x probability)^-beta over the largest.
    assert priorities.importance_weights(slots, beta=1) == pytest.approx([1, 1 / 2, 1 / 5], abs=1e-5)
    assert priorities.importance_weights(slots[1:], beta=0.5) == pytest.approx([1, (2 / 5) ** 0.5], abs=1e-5)


def test_samples_follow_the_priorities_and_never_reach_an_empty_slot():
    priorities, slots = SumTree(10_000), np.array([0, 63, 64, 4096, 9999])
    priorities.set(slots, np.array([1, 2, 3, 4, 10.0]))
    found, counts = np.unique(priorities.sample(2000, np.random.default_rng(0)), return_counts=True)
    assert (found.tolist(), counts.tolist()) == (slots.tolist(), pytest.approx([100, 200, 300, 400, 1000], abs=1))


def test_a_new_transition_has_the_highest_priority_so_far():
    replay = replay_of(trajectory([[1]]))
    replay.priorities.update(np.array([0]), np.array([9.0]), alpha=1)
    replay.priorities.update(np.array([0]), np.array([2.0]), alpha=1)
    replay.add(trajectory([[1]], round=1))
    assert replay.priorities.leaves[:3] == pytest.approx([2, 9, 0], abs=1e-5)
