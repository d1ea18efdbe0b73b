"""Writes `provenance.json`: which code, libraries and CPUs have trained a run, and from which step on."""

import json
import os
import platform
import subprocess
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from rollcast import core
from rollcast.storage import filenames
from rollcast.storage.fence import Fence
from rollcast.storage.provenance import read_provenance
from rollcast.training.software import Software, loaded_software
from rollcast.version import __version__

_GIT_SECONDS = 5


def record_provenance(fence: Fence, steps: int, actor: Software) -> None:
    """Adds an entry for the learner that starts at `steps`, unless it would only repeat the last one."""
    own = loaded_software()
    code = dict(sorted((actor.code | own.code).items()))
    entry = {
        "fromSteps": steps,
        "release": __version__,
        "codeHash": sha256(json.dumps(code).encode()).hexdigest()[:16],
        "code": code,
        "gitCommit": _git_commit(),
        "workingDirectory": str(Path.cwd()),
        "python": platform.python_version(),
        "libraries": dict(sorted((actor.libraries | own.libraries).items())),
        "cpu": own.cpu,
        "actorCpu": actor.cpu,
        "instructionSet": next(iter(core.instruction_sets()), None),
    }
    entries = [earlier for earlier in read_provenance(fence.folder) if earlier["fromSteps"] < steps]
    if not entries or entries[-1] | {"fromSteps": steps} != entry:
        entries.append(entry)
    fence.write(filenames.PROVENANCE, json.dumps(entries, indent=2).encode() + b"\n")


def _git_commit() -> str | None:
    """Returns the commit of the working directory, followed by "-dirty" if a tracked file has changed since."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "status", "--porcelain=v2", "--branch", "--untracked-files=no", "--no-ahead-behind"]
        environment = os.environ | {"GIT_OPTIONAL_LOCKS": "0"}
        lines = subprocess.run(command, env=environment, capture_output=True, timeout=_GIT_SECONDS).stdout.splitlines()
        if lines and lines[0].startswith(b"# branch.oid ") and b"(" not in lines[0]:
            return lines[0].split()[2].decode() + "-dirty" * any(not line.startswith(b"#") for line in lines)
    return None
