"""Advantages and V-trace targets, against calculations by hand."""

import numpy as np

from rollcast.algorithms.returns import gae, v_trace
from rollcast.algorithms.trajectories import concatenate
from tests.helpers.algorithms import trajectory

# One environment: a step, a time limit, a terminal state, and a step that the round cuts off.
TRAJECTORY = trajectory([[1]] * 4, done=[[0], [1], [1], [0]], truncated=[[0], [1], [0], [0]])
VALUES, FINAL_VALUES = np.array([[1.0], [2], [3], [4], [8]]), np.array([10.0])


def test_generalized_advantages():
    found = gae(TRAJECTORY, VALUES, FINAL_VALUES, gamma=0.5, lambda_=0.5)
    assert found.ravel().tolist() == [(1 + 1 - 1) + 0.25 * 4, 1 + 5 - 2, 1 - 3, 1 + 4 - 4]


def test_a_short_column_bootstraps_from_its_own_last_observation_and_takes_nothing_from_the_padding():
    values = np.array([[1.0], [2], [6], [99]])
    found = gae(trajectory([[1], [1], [50]], lengths=[2]), values, np.empty(0), gamma=0.5, lambda_=1)
    assert found.ravel().tolist() == [(1 + 1 - 1) + 0.5 * 2, 1 + 3 - 2, 0]


def test_v_trace_with_both_clips():
    # The one-step errors are 1, 4, -2 and 1. Rho is 2, 0.5, 1.5 and 2, and the first c is 0.75.
    ratios = np.array([[3], [0.5], [1.5], [4]])
    targets, advantage = v_trace(TRAJECTORY, VALUES, FINAL_VALUES, ratios, gamma=0.5, rho_clip=2, c_clip=0.75)
    assert targets.ravel().tolist() == [1 + 2 * 1 + 0.5 * 0.75 * (0.5 * 4), 2 + 0.5 * 4, 3 + 1.5 * -2, 4 + 2 * 1]
    assert advantage.ravel().tolist() == [2 * (1 + 0.5 * 4 - 1), 0.5 * (1 + 5 - 2), 1.5 * (1 - 3), 2 * (1 + 4 - 4)]


def test_on_policy_v_trace_is_the_n_step_return():
    values = np.array([[5.0], [-3], [7], [8]])
    targets, _ = v_trace(trajectory([[1], [2], [4]]), values, np.empty(0), np.ones((3, 1)), 0.5, 1, 1)
    assert targets.ravel().tolist() == [1 + 1 + 1 + 1, 2 + 2 + 2, 4 + 4]


def test_joined_trajectories_are_padded_and_final_observations_stay_with_their_steps():
    one = trajectory([[1]] * 3, truncated=[[0], [1], [1]], finals=[10, 20])
    joined = concatenate([one, trajectory([[1]] * 2, truncated=[[1], [1]], finals=[1, 11])])
    assert joined.final_observations.ravel().tolist() == [10 * s + env for s, env in np.argwhere(joined.truncated)]
    assert joined.valid.tolist() == [[True, True], [True, True], [True, False]]
