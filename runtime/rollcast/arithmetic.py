"""`training.arithmetic`: pins the kernels of NumPy, OpenBLAS and torch, so that all x86-64 CPUs with AVX2 agree.

A library reads its pins from environment variables as it loads. So this module imports none of them, and each process
sets the pins itself, because only it knows whether its CPU can run those kernels.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from rollcast import core

# NumPy has renamed these features, and ignores the names that it does not know.
_AVX512 = "X86_V4 AVX512F AVX512CD AVX512_KNL AVX512_KNM AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR"
_PINS = {
    "numpy": {
        "NPY_DISABLE_CPU_FEATURES": _AVX512,
        "NPY_ENABLE_CPU_FEATURES": "",
        "OPENBLAS_CORETYPE": "Haswell",
        "OPENBLAS_NUM_THREADS": "1",
    },
    "torch": {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_CBWR": "COMPATIBLE"},
}
_PINNED_LIBRARIES = {"native": (), "auto": ("numpy",), "portable": ("numpy", "torch")}
_NAMES = {"numpy": "NumPy", "torch": "torch"}

_loaded_with_pins: set[str] = set()


@contextmanager
def pinned(arithmetic: str) -> Iterator[str | None]:
    """Sets the pins for the `with` block, and imports NumPy. Yields a warning if the setting cannot be followed."""
    wanted, problem = _PINNED_LIBRARIES[arithmetic], None
    if "avx2" not in core.instruction_sets():
        cause = "this CPU is not an x86-64 with AVX2" if core.AVAILABLE else core.NOT_COMPILED
        wanted, problem = (), cause if arithmetic == "portable" else None
    loaded = {library for library in _PINS if sys.modules.get(library)}
    if late := [_NAMES[one] for one in _PINS if one in loaded and (one in wanted) != (one in _loaded_with_pins)]:
        problem = f"this process had already imported {' and '.join(late)}. Run the job in processes of its own"
    pins = {name: value for library in wanted if library not in loaded for name, value in _PINS[library].items()}
    earlier = {name: os.environ.get(name) for name in pins}
    _set_variables(pins)
    try:
        import_module("numpy")
        yield problem and f"spec.training.arithmetic is {arithmetic}, which cannot be applied, because {problem}"
    finally:
        _loaded_with_pins.update(library for library in wanted if library not in loaded and library in sys.modules)
        _set_variables(earlier)


def torch_is_pinned() -> bool:
    """Whether this process has the pins of `portable`."""
    return _PINS["torch"].items() <= os.environ.items()


def _set_variables(values: dict[str, str] | dict[str, str | None]) -> None:
    for name, value in values.items():
        if value:
            os.environ[name] = value
        else:
            os.environ.pop(name, None)
