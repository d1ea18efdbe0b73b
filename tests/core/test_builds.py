"""The core gives the same bits from every compiler, for every instruction set, and is clean under the sanitizers."""

import platform
import subprocess
from pathlib import Path

import pytest

from scripts.build_core import build
from tests.helpers.system import program

# Every stored run depends on these bits. If this hash must change, so must the fingerprint.
HASH = "e4e061eb2eac18c2"
SANITIZERS = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
X86, ARM = [], ["qemu-aarch64"]
BUILDS = {
    "gcc": (["gcc"], X86),
    "clang": (["clang"], X86),
    "gcc-with-harmful-flags": (
        ["gcc", "-O2", "-march=haswell", "-funsafe-math-optimizations", "-ffp-contract=fast"],
        X86,
    ),
    "gcc-with-the-tiles-of-avx512": (["gcc", "-O1", "-DLANES=16", "-DVECTORS=4", "-Wno-psabi", "-mfma"], X86),
    "sanitized": (["gcc", *SANITIZERS], X86),
    "gcc-aarch64": (["aarch64-linux-gnu-gcc", "-static"], ARM),
    "clang-aarch64": (["clang", "--target=aarch64-linux-gnu", "-static"], ARM),
}

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it cross-compiles from x86-64")


@pytest.mark.parametrize("name", BUILDS)
def test_every_build_gives_the_same_bits_with_any_kernels_threads_and_alignment(tmp_path, name):
    (compiler, *flags), emulator = BUILDS[name]
    build(tmp_path / "driver", Path(__file__).with_name("driver.c"), [program(compiler), *flags])
    result = subprocess.run([*map(program, emulator), tmp_path / "driver"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    kernels, _, hashes = zip(*map(str.split, result.stdout.splitlines()), strict=True)
    assert set(hashes) == {HASH}
    assert kernels[-3:] == ("neon" if emulator else "scalar",) * 3
