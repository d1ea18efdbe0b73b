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

from rollcast import core
from rollcast.core.functions import normal, sample_categorical
from rollcast.core.mlp import CoreMLP
from rollcast.imports import without_users_folders
from rollcast.policies.weights import PolicySpec

OWN_ARITHMETIC = "Rollcast's own arithmetic"
"""The key for the core, or its stand-in. The checkpoints of releases that had no core lack it."""
LEARNERS = "the number of learners"


def numpy_fingerprint() -> dict[str, str]:
    """Returns the fingerprint of what environments and MLPs compute with."""
    rows, weights = np.random.default_rng(0).standard_normal((2, 67, 67), np.float32)
    with np.errstate(all="ignore"):  # On some Arm CPUs, OpenBLAS sets every error flag without cause.
        products = [rows[:batch] @ weights for batch in (1, 4, 67)]
    curves = [f(np.abs(r)) for f in (np.tanh, np.exp, np.log, np.sin) for r in (rows, rows.astype(np.float64))]
    scalars = [f(x) for f in (math.sin, math.cos, math.exp, math.atan) for x in rows[:8].ravel().tolist()]
    return {
        OWN_ARITHMETIC: _own_sample(),
        "NumPy version": np.__version__,
        "Gymnasium version": gymnasium.__version__,
        "NumPy arithmetic": short_hash(*products, *curves, rows.sum(axis=1)),
        "C library arithmetic": short_hash(np.array(scalars)),
    }


def _own_sample() -> str:
    rng, mlp = np.random.default_rng(0), CoreMLP([67, 67, 67], "tanh")
    mlp.parameters[:] = normal(rng, mlp.parameters.shape) / 8
    sample = short_hash(*sample_categorical(mlp.infer(normal(rng, (7, 67))), rng))
    return sample if core.AVAILABLE else f"{sample}, without the compiled core"


def learning_fingerprint(spec: PolicySpec, *, on_core: bool, threads: int) -> dict[str, str]:
    """Returns what a learner adds to its fingerprint once it knows how its policies learn."""
    if on_core:
        return {"what it learns with": "the compiled core"}
    own = {"what it learns with": "torch", "spec.training.threads": str(threads)}
    return own | _torch_module().torch_fingerprint() | network_fingerprint(spec)  # type: ignore[no-any-return]


def _torch_module() -> Any:
    with without_users_folders():
        return import_module("rollcast.training.torch_fingerprint")


def network_fingerprint(spec: PolicySpec) -> dict[str, str]:
    """Returns the fingerprint of a policy's trunk. It is empty, and imports no torch, for a policy that has none."""
    if not any(spec.trunk.is_needed_for(group.spaces) for group in spec.env_spec.groups if not group.script):
        return {}
    return dict(_torch_module().trunk_fingerprint(spec))


def describe_difference(theirs: Mapping[str, str], ours: Mapping[str, str]) -> str | None:
    """Says in what two fingerprints differ, or returns None. Keys that only one of them has do not count."""
    parts = [
        f"{name} ({theirs[name]} against {ours[name]})" for name in ours if theirs.get(name, ours[name]) != ours[name]
    ]
    return ", ".join(parts) or None


def short_hash(*arrays: Any) -> str:
    """Returns eight hexadecimal digits that depend on every bit of the arrays."""
    return sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]
