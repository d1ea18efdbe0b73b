"""Centres and scales Box actions for a Gaussian policy, which starts out with a mean of 0 and a deviation near 1.

Without that, every action in Box(15, 30) would be clipped to 15, and nothing could be learned.
"""

from dataclasses import replace
from typing import Literal

from rollcast import job_warnings
from rollcast.envs.spaces import Space

ActionScaling = Literal["auto", "always", "never"]
# A deviation of 1 suits the ranges whose half width lies between these.
_NARROW, _WIDE = 0.1, 5.0
# A bound beyond this stands for no bound.
_UNBOUNDED = 1e6


def with_action_scaling(space: Space, mode: ActionScaling, initial_std: float) -> Space:
    """Returns the space with a `centre` and a `scale` in each Box that needs them."""
    if space.leaves:
        return replace(space, leaves=tuple(with_action_scaling(leaf, mode, initial_std) for leaf in space.leaves))
    if space.kind != "Box" or mode == "never":
        return space
    maps = [_centre_and_scale(low, high, mode, initial_std) for low, high in zip(space.low, space.high, strict=True)]
    centre, scale = zip(*maps, strict=True)
    return replace(space, centre=centre, scale=scale) if set(maps) != {(0, 1)} else space


def _centre_and_scale(low: float, high: float, mode: ActionScaling, initial_std: float) -> tuple[float, float]:
    centre, half = (low + high) / 2, (high - low) / 2
    has_zero = low <= 0 <= high
    if not half:
        return 0.0, 1.0
    if half > _UNBOUNDED / 2 and (mode == "auto" or half > 1e30):
        return 0.0 if has_zero else low + 1 if low > 0 else high - 1, 1.0
    if mode == "always":
        return centre, half
    # An `initialLogStd` that already allows for the size of the range keeps its meaning.
    if _NARROW <= half <= _WIDE or (half > _WIDE and initial_std > 1) or (half < _NARROW and initial_std <= 10 * half):
        return 0.0 if has_zero else centre, 1.0
    if half > _WIDE and abs(centre) <= half / 2:  # Such bounds are often only a loose limit on small actions.
        if half > 4 * _WIDE:
            job_warnings.warn(
                f"the policy starts out with actions of about -1 to 1, although their bounds are {low:g} and {high:g}. "
                "If good actions lie far from 0, set spec.training.network.actionScaling to always; if not, to never"
            )
        return 0.0, 1.0
    return centre, half
