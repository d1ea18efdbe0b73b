"""A fingerprint is a sample of a process's arithmetic. Processes whose fingerprints differ may get other weights.

Checkpoints store the learner's, so the keys and the samples must not change.
"""

import math
from collections.abc import Mapping
from hashlib import sha256
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np

from rollcast.policies.weights import PolicySpec


def numpy_fingerprint() -> dict[str, str]:
    """Returns the fingerprint of what environments and NumPy policies compute with."""
    rows, weights = np.random.default_rng(0).standard_normal((2, 67, 67), np.float32)
    products = [rows[:batch] @ weights for batch in (1, 4, 67)]
    curves = [f(np.abs(r)) for f in (np.tanh, np.exp, np.log, np.sin) for r in (rows, rows.astype(np.float64))]
    scalars = [f(x) for f in (math.sin, math.cos, math.exp, math.atan) for x in rows[:8].ravel().tolist()]
    return {
        "NumPy version": np.__version__,
        "Gymnasium version": gymnasium.__version__,
        "NumPy arithmetic": short_hash(*products, *curves, rows.sum(axis=1)),
        "C library arithmetic": short_hash(np.array(scalars)),
    }


def network_fingerprint(spec: PolicySpec) -> dict[str, str]:
    """Returns the fingerprint of a policy's trunk. It is empty, and imports no torch, for a policy that has none."""
    if not any(spec.trunk.is_needed_for(group.spaces) for group in spec.env_spec.groups):
        return {}
    return dict(import_module("rollcast.training.torch_fingerprint").trunk_fingerprint(spec))


def describe_difference(theirs: Mapping[str, str], ours: Mapping[str, str]) -> str | None:
    """Says in what two fingerprints differ, or returns None. Keys that only one of them has do not count."""
    parts = [
        f"{name} ({theirs[name]} against {ours[name]})" for name in ours if theirs.get(name, ours[name]) != ours[name]
    ]
    return ", ".join(parts) or None


def short_hash(*arrays: Any) -> str:
    """Returns eight hexadecimal digits that depend on every bit of the arrays."""
    return sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]
