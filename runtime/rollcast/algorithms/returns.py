"""Advantages and value targets along a trajectory.

In each function, `values` is `[T + 1, B]`: the critic's value of each of the trajectory's `observations`.
`final_values` has one value for each of its `final_observations`, in which a time limit ended an episode.
"""

import numpy as np

from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory


def gae(trajectory: Trajectory, values: Array, final_values: Array, gamma: float, lambda_: float) -> Array:
    """Returns the generalized advantage estimate `[T, B]` of each step (Schulman et al., 2016)."""
    return _accumulate(_td_errors(trajectory, values, final_values, gamma), gamma * lambda_ * ~trajectory.done)


def v_trace(
    trajectory: Trajectory,
    values: Array,
    final_values: Array,
    ratios: Array,
    gamma: float,
    rho_clip: float,
    c_clip: float,
) -> tuple[Array, Array]:
    """Returns the critic's targets and the policy's advantages, both `[T, B]` (Espeholt et al., 2018, section 4).

    `ratios` is `[T, B]`: each action's probability now, divided by its probability when it was sampled.
    """
    rho, discounts = np.minimum(ratios, rho_clip), gamma * ~trajectory.done
    errors = _td_errors(trajectory, values, final_values, gamma)
    corrections = _accumulate(rho * errors, discounts * np.minimum(ratios, c_clip))
    next_corrections = np.concatenate([corrections[1:], np.zeros_like(corrections[:1])])
    return values[:-1] + corrections, rho * (errors + discounts * next_corrections)


def _td_errors(trajectory: Trajectory, values: Array, final_values: Array, gamma: float) -> Array:
    """Returns the one-step errors `[T, B]`. They are 0 in the padding, so that nothing flows back from there."""
    next_values = np.where(trajectory.done, 0.0, values[1:])
    next_values[trajectory.truncated] = final_values  # A time limit is not a terminal state.
    return np.where(trajectory.valid, trajectory.rewards + gamma * next_values - values[:-1], 0.0)


def _accumulate(errors: Array, decay: Array) -> Array:
    """Sums `errors` backwards through time, in place."""
    for step in reversed(range(len(errors) - 1)):
        errors[step] += decay[step] * errors[step + 1]
    return errors
