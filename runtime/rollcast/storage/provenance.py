"""Reads a run's `provenance.json`. It imports no NumPy, so a launcher can call it before it pins NumPy's kernels."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from rollcast.storage import filenames


def read_provenance(folder: Path) -> list[dict[str, Any]]:
    """Returns the file's entries. A run of an earlier release has none, and a damaged file counts as empty."""
    with suppress(OSError, msgspec.DecodeError):
        entries = msgspec.json.decode((folder / filenames.PROVENANCE).read_bytes(), type=list[dict[str, Any]])
        return [entry for entry in entries if type(entry.get("fromSteps")) is int]
    return []
