"""Several shards' tracks as one, and the targets that on-policy algorithms compute along it."""

from collections.abc import Sequence

import numpy as np

from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory


def join(tracks: Sequence[Trajectory]) -> Trajectory:
    """Side by side, in order, and in fresh memory."""
    steps = max(len(track.rewards) for track in tracks)

    def padded(track: Trajectory, name: str) -> Array:
        array: Array = getattr(track, name)
        if len(track.rewards) == steps:
            return array
        widths = [(0, steps - len(track.rewards)), *[(0, 0)] * (array.ndim - 1)]
        return np.pad(array, widths, "edge" if name == "observations" else "constant")

    by_step = ("observations", "actions", "log_probs", "rewards", "done", "truncated")
    by_column = (
        "lengths",
        "columns",
        "rounds",
        "restarted",
        *([] if tracks[0].recurrent_state is None else ["recurrent_state"]),
    )
    steps_of_finals = np.concatenate([track.truncated.nonzero()[0] for track in tracks])
    finals = np.concatenate([track.final_observations for track in tracks])
    return Trajectory(
        **{name: np.concatenate([padded(track, name) for track in tracks], axis=1) for name in by_step},
        **{name: np.concatenate([getattr(track, name) for track in tracks]) for name in by_column},
        final_observations=finals[steps_of_finals.argsort(kind="stable")],
    )


def steps_in(tracks: Sequence[Trajectory]) -> int:
    return sum(int(track.lengths.sum()) for track in tracks)


def following(track: Trajectory) -> Array:
    """Where each step leads. After a terminal state, which has no value, that is the next episode's first record."""
    records = track.observations[1:].copy()
    records[track.truncated] = track.final_observations
    return records


def advantages(track: Trajectory, values: Array, final_values: Array, gamma: float, lambda_: float) -> Array:
    """Generalized advantage estimation. `values` are of `observations`, and `final_values` of `final_observations`."""
    return _traced(_errors(track, values, final_values, gamma), gamma * lambda_ * ~track.done)


def v_trace(
    track: Trajectory, values: Array, final_values: Array, ratios: Array, gamma: float, rho_clip: float, c_clip: float
) -> tuple[Array, Array]:
    """The critic's targets and the policy's advantages (Espeholt et al., 2018, section 4).

    `ratios` are each action's probability now, over its probability when it was drawn.
    """
    rho, discounts = np.minimum(ratios, rho_clip), gamma * ~track.done
    errors = _errors(track, values, final_values, gamma)
    corrections = _traced(rho * errors, discounts * np.minimum(ratios, c_clip))
    later = np.concatenate([corrections[1:], np.zeros_like(corrections[:1])])
    return values[:-1] + corrections, rho * (errors + discounts * later)


def _errors(track: Trajectory, values: Array, final_values: Array, gamma: float) -> Array:
    """Of one step each. They are 0 in the padding, so that nothing flows back from there."""
    later = np.where(track.done, 0.0, values[1:])
    later[track.truncated] = final_values  # A time limit is not a terminal state.
    return np.where(track.valid, track.rewards + gamma * later - values[:-1], 0.0)


def _traced(errors: Array, decay: Array) -> Array:
    for step in reversed(range(len(errors) - 1)):
        errors[step] += decay[step] * errors[step + 1]
    return errors
