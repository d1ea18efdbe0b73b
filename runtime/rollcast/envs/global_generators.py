"""Gives each environment its own state of the global generators of NumPy, `random` and torch.

Many environments call `np.random.seed(seed)` in `reset`. If they shared that generator, an episode would depend on
which other environments live on the same actor. Swapping states is slow, so a process does it only for the generators
that it has seen in use. Work that used one unexpectedly is done again.
"""

import ctypes
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

_MT19937_BYTES = 625 * 4


class FirstUseError(Exception):
    """A global generator was used while it was still shared. The work must be repeated with new environments."""


class _Generator(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]
    draw_seed: Callable[[], int]
    snapshot: Callable[[], object]
    """Returns something that changes when the state does."""


def _numpy_snapshot() -> object:
    """Reading the state's memory is a hundred times faster than `get_state`."""
    bits = np.random.get_bit_generator()  # type: ignore[attr-defined]
    if type(bits) is np.random.MT19937:
        return ctypes.string_at(bits.ctypes.state_address, _MT19937_BYTES)
    return repr(bits.state)


def _torch() -> Any:
    return sys.modules["torch"]


_NUMPY = _Generator(
    np.random.get_state, np.random.set_state, np.random.seed, lambda: np.random.randint(2**31), _numpy_snapshot
)
_RANDOM = _Generator(random.getstate, random.setstate, random.seed, lambda: random.getrandbits(32), random.getstate)
_TORCH = _Generator(
    lambda: _torch().get_rng_state(),
    lambda state: _torch().set_rng_state(state),
    lambda seed: _torch().default_generator.manual_seed(seed),
    lambda: int(_torch().randint(2**32, ())),
    lambda: _torch().get_rng_state().numpy().tobytes(),
)

swapped: list[_Generator] = []
"""The generators that are being swapped. It is empty outside `isolated`, and for most environments inside it too."""
_lock = threading.RLock()
_seen_in_use: set[_Generator] = set()
_owners: list["PrivateGenerators"] = []
"""The process's own states, and then those of the environment that now has the generators, if one has."""


class PrivateGenerators:
    """One environment's states of the global generators."""

    def __init__(self) -> None:
        self._states: dict[_Generator, Any] = {}

    def activate(self) -> None:
        """Puts these states into the global generators. Call it before each call of the environment."""
        if not swapped or _owners[-1] is self:
            return
        _owners[-1]._save()
        _owners[1:] = [self]
        for generator in swapped:
            if generator in self._states:
                generator.set_state(self._states[generator])
            else:  # A seed from the process's stream, so that environments that never seed do not draw alike.
                generator.set_state(_owners[0]._states[generator])
                seed = generator.draw_seed()
                _owners[0]._states[generator] = generator.get_state()
                generator.seed(seed)

    def _save(self) -> None:
        self._states |= {generator: generator.get_state() for generator in swapped}


@contextmanager
def isolated(*, always: bool = False) -> Iterator[None]:
    """Makes `PrivateGenerators` and `seeded` work in the `with` block. Raises FirstUseError at its end if they did not.

    With `always`, every generator is swapped, so that the work never needs repeating.
    """
    with _lock:  # The generators belong to the whole process, so threads take turns.
        if _owners:
            yield
        else:
            yield from _swapping(always)


def _swapping(always: bool) -> Iterator[None]:
    swapped[:] = [generator for generator in _present() if always or generator in _seen_in_use]
    before = {generator: generator.snapshot() for generator in _present() if generator not in swapped}
    _owners.append(process := PrivateGenerators())
    try:
        yield
    finally:
        if _owners[-1] is not process:
            _owners[-1]._save()
            for generator in swapped:
                generator.set_state(process._states[generator])
        _owners.clear()
        swapped.clear()
    if used := {generator for generator, snapshot in before.items() if generator.snapshot() != snapshot}:
        _seen_in_use.update(used)
        raise FirstUseError


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Inside `isolated`, seeds the generators for the `with` block, and restores them afterwards."""
    states = [(generator, generator.get_state()) for generator in swapped]
    for generator, _ in states:
        generator.seed(seed % 2**32)
    try:
        yield
    finally:
        for generator, state in states:
            generator.set_state(state)


@contextmanager
def all_seeded(seed: int) -> Iterator[None]:
    """Seeds all the generators for the `with` block, wherever it is, and restores them afterwards."""
    states = [(generator, generator.get_state()) for generator in _present()]
    for generator, _ in states:
        generator.seed(seed if generator is _TORCH else seed % 2**32)
    try:
        yield
    finally:
        for generator, state in states:
            generator.set_state(state)


def _present() -> list[_Generator]:
    return [_NUMPY, _RANDOM, *([_TORCH] if sys.modules.get("torch") else [])]
