"""Compiles the core. As a script it does that in place, for development; `build_hook.py` uses it for a wheel.

CC names the compiler, which is gcc or clang, and CFLAGS adds to its flags.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "runtime/rollcast/core/csrc"
LIBRARY = "rollcast/core/_native.abi3.so"
# These follow the user's flags, so that none of those can change a result.
_FLAGS = (
    "-std=gnu11",
    "-fno-fast-math",
    "-fno-unsafe-math-optimizations",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fPIC",
)
_BY_ARCHITECTURE: dict[str, dict[str, list[str]]] = {
    "__x86_64__": {"avx512": ["-mavx512f", "-mavx2", "-mfma"], "avx2": ["-mavx2", "-mfma"], "scalar": []},
    "__aarch64__": {"neon": []},
}
_ELSEWHERE: dict[str, list[str]] = {"scalar": []}


def build(output: Path, main: Path, compiler: Sequence[str], link_flags: Sequence[str] = ()) -> None:
    """Compiles the core with the file `main`. Raises OSError or CalledProcessError if that cannot be done."""

    def run(*arguments: object) -> str:
        command = [compiler[0], "-O3", *compiler[1:], *_FLAGS, "-fvisibility=hidden", *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    macros = run("-dM", "-E", "-x", "c", os.devnull).split()
    variants = next((sets for macro, sets in _BY_ARCHITECTURE.items() if macro in macros), _ELSEWHERE)
    units: dict[str, list[object]] = {
        name: [SOURCES / "kernels.c", f"-DNAME={name}", *flags] for name, flags in variants.items()
    }
    units |= {path.stem: [path] for path in (main, SOURCES / "operations.c", SOURCES / "threads.c")}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = {name: f"{scratch}/{name}.o" for name in units}
        list(pool.map(lambda name: run("-c", *units[name], f"-I{SOURCES}", "-o", objects[name]), units))
        run(*objects.values(), *link_flags, "-pthread", "-lm", "-o", output)


def build_extension(output: Path, flags: Sequence[str] = ()) -> None:
    """Compiles the Python module. Raises like `build`."""
    compiler = [*shlex.split(os.environ.get("CC") or "cc"), *shlex.split(os.environ.get("CFLAGS", "")), *flags]
    # Linking with this flag would switch the whole process to flushing subnormal numbers.
    compiler = ["-O3" if flag == "-Ofast" else flag for flag in compiler]
    shared = ["-bundle", "-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-shared"]
    draft = output.with_name(f"{output.name}.{os.getpid()}")  # A running process may have the old one mapped.
    build(draft, SOURCES / "module.c", [*compiler, f"-I{sysconfig.get_path('include')}"], shared)
    draft.replace(output)


if __name__ == "__main__":
    try:
        build_extension(SOURCES.parents[2] / LIBRARY, ["-Wall", "-Werror"])
    except subprocess.CalledProcessError as error:
        sys.exit(error.stderr)
