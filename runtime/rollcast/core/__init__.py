"""The compiled core, whose results are the same on every CPU: `csrc/core.h` says how. This module imports no NumPy.

The rest of this package wraps it for NumPy arrays. Around it, use only NumPy's exact operations: the four basic ones,
square roots, comparisons, sums and indexing. NumPy's own products, powers, exponentials and logarithms differ by CPU.
"""

from importlib.util import find_spec

AVAILABLE = find_spec("rollcast.core._native") is not None
"""Whether the core was compiled when Rollcast was installed."""
NOT_COMPILED = (
    "Rollcast was installed without its compiled core. To get the core, install a C compiler and Python's headers, "
    "such as gcc and python3-dev, and then Rollcast again"
)


def instruction_sets() -> tuple[str, ...]:
    """Returns the names of the core's kernels that this CPU can run. The first is in use. Without the core, none."""
    if not AVAILABLE:
        return ()
    from rollcast.core import _native

    return _native.instruction_sets()


def set_threads(count: int) -> None:
    """Sets the most threads that one call of the core may use. It changes no result."""
    if AVAILABLE:
        from rollcast.core import _native

        _native.set_threads(count)
