"""Finds the action masks that environments offer, and turns their several forms into one row of booleans.

The row has an entry for each option of each discrete choice in the action space, in order.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rollcast import job_warnings

if TYPE_CHECKING:
    from rollcast.envs.spaces import Space

KEY = "action_mask"
METHOD = "action_masks"


def mask_in(container: Any) -> Any:
    """Returns the mask in an `info` or an observation, or None."""
    if not (type(container) is dict or isinstance(container, Mapping)):
        return None
    mask = container.get(KEY)
    return container.get(METHOD) if mask is None else mask


def mask_method(env: Any) -> Callable[[], Any] | None:
    """Returns the `action_masks` method of an environment, of one that it wraps, or of a vector's members."""
    for layer in layers_of(env):
        if callable(method := getattr(layer, METHOD, None)):
            return method  # type: ignore[no-any-return]
    members = getattr(layer, "envs", None)
    if isinstance(members, list) and members and all(methods := [mask_method(member) for member in members]):
        return lambda: [method() for method in methods if method]
    return None


def layers_of(env: Any) -> list[Any]:
    """Returns an environment and those that it wraps, from the outermost in."""
    layers = [env]
    while (inner := getattr(layers[-1], "__dict__", {}).get("env")) is not None and all(inner is not x for x in layers):
        layers.append(inner)
    return layers


def flat_mask(space: "Space", mask: Any) -> NDArray[np.bool_]:
    """Returns `[space.options]`, true where an option is allowed. Raises ValueError if `mask` does not fit.

    A finished game allows no action, but its value is still computed. So a choice with no option allows them all.
    """
    if space.discrete and type(mask) is np.ndarray and mask.shape == space.counts and mask.itemsize == 1:
        raw = mask.tobytes()  # The usual mask is checked as bytes, which is several times faster.
        if mask.dtype.kind in "biu" and raw.isascii():
            return mask != 0 if any(raw) else np.ones(mask.shape, bool)
    try:
        allowed = _flattened(space, space.node, mask)
    except (ValueError, TypeError, LookupError):
        found = f"of shape {mask.shape}" if isinstance(mask, np.ndarray) else repr(mask)[:80]
        raise ValueError(
            f"an action mask {found} does not fit the actions {space}: it should have {space.options} entries, "
            "which are 1 for an allowed option and 0 for any other"
        ) from None
    if len(space.counts) == 1:
        return allowed if allowed.any() else ~allowed
    starts = np.cumsum([0, *space.counts[:-1]])
    return np.asarray(allowed | ~np.logical_or.reduceat(allowed, starts).repeat(space.counts))


def _flattened(space: "Space", node: Any, mask: Any) -> NDArray[np.bool_]:
    if isinstance(node, int):
        return _leaf_mask(space.parts[node], mask)
    _, keys, children = node
    if isinstance(mask, Mapping):
        if mask.keys() - set(keys):
            raise ValueError
        parts = [mask.get(key) for key in keys]
    elif all(part is not None and np.isscalar(part) for part in mask):
        return _row(mask, sum(space.parts[leaf].options for leaf in _leaves(node)))
    else:
        parts = list(mask)
    return np.concatenate([_flattened(space, child, part) for child, part in zip(children, parts, strict=True)])


def _leaves(node: Any) -> list[int]:
    return [node] if isinstance(node, int) else [leaf for child in node[2] for leaf in _leaves(child)]


def _leaf_mask(part: "Space", mask: Any) -> NDArray[np.bool_]:
    if mask is None or not part.options:
        return np.ones(part.options, bool)
    if part.kind == "MultiBinary" and (bits := np.asarray(mask)).size == len(part.counts):
        if bits.dtype == bool:  # True lets a bit be set.
            return np.column_stack([np.ones(bits.size, bool), bits.ravel()]).ravel()
        if not (bits == 2).any():
            job_warnings.warn(
                "a MultiBinary mask of integers follows Gymnasium: 0 and 1 fix a bit, and 2 leaves it free. This one "
                "has left no bit free. If 1 means that a bit may be set, give the mask as booleans"
            )
        return np.column_stack([bits.ravel() != 1, bits.ravel() != 0]).ravel()
    return _row(mask, part.options)


def _row(mask: Any, size: int) -> NDArray[np.bool_]:
    row = _numbers(mask)
    if row.size != size or row.dtype.kind not in "biuf" or (row.dtype.kind in "if" and not row.min() >= 0):
        raise ValueError
    return np.asarray(row != 0)


def _numbers(mask: Any) -> NDArray[Any]:
    """Flattens an array, or a sequence of arrays that may differ in length."""
    ragged = isinstance(mask, list | tuple) or getattr(mask, "dtype", None) == np.dtype(object)
    if ragged and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_numbers(part) for part in mask])
    return np.asarray(mask).ravel()
