"""The source of release 0.1.0, for tests that run it beside the current code."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers.system import ROOT, program, unavailable

RELEASED_COMMIT = "0c0e1d8"
RELEASED_VERSION = "0.1.0"
# -P keeps the working directory off the import path, as the installed command does.
RELEASED_ROLLCAST = (sys.executable, "-P", "-c", "from rollcast.cli.app import main; main()")


def released_source() -> Path:
    """The tree of the released commit. The first call unpacks it under build/."""
    tree = ROOT / "build" / "releases" / RELEASED_COMMIT
    if not tree.exists():
        _unpack(tree)
    return tree


def released_environment(**variables: str) -> dict[str, str]:
    """The environment in which a Python process, and every one that it starts, imports the released packages.

    `tests`, `examples` and `benchmarks` still come from the current tree, so one job file serves both releases.
    """
    tree = released_source()
    path = os.pathsep.join(map(str, [tree / "runtime", tree / "operator", ROOT]))
    return {**os.environ, "PYTHONPATH": path, **variables}


def released_python(*arguments, env=None, **options) -> subprocess.CompletedProcess[str]:
    """Runs Python on the released code and captures its output. `env` adds variables."""
    return _run([sys.executable, *arguments], env, options)


def released_rollcast(*arguments, env=None, **options) -> subprocess.CompletedProcess[str]:
    """Runs the released `rollcast` command and captures its output. `env` adds variables.

    For a process to watch or to kill, give `RELEASED_ROLLCAST` and `released_environment()` to `subprocess.Popen`.
    """
    return _run([*RELEASED_ROLLCAST, *arguments], env, options)


def _run(command, env, options):
    options = {"capture_output": True, "text": True, "timeout": 280} | options
    return subprocess.run(list(map(str, command)), env=released_environment(**env or {}), **options)


def _unpack(tree):
    archive = subprocess.run([program("git"), "archive", RELEASED_COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        unavailable(f"commit {RELEASED_COMMIT} needs a clone with its full history: {archive.stderr.decode().strip()}")
    tree.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=tree.parent))
    try:
        subprocess.run(["tar", "-x", "-C", staging], input=archive.stdout, check=True)
        # That release reads its version from the installed metadata, which would otherwise be the current release's.
        metadata = staging / "runtime" / f"rollcast-{RELEASED_VERSION}.dist-info" / "METADATA"
        metadata.parent.mkdir()
        metadata.write_text(f"Metadata-Version: 2.1\nName: rollcast\nVersion: {RELEASED_VERSION}\n")
        compileall.compile_dir(staging / "runtime", quiet=1)  # Or each process does, where no bytecode is written.
        try:
            staging.rename(tree)  # Atomic, so a parallel test sees the whole tree or none of it.
        except OSError:
            if not tree.exists():
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
