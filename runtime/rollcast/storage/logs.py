"""Keeps the logs in a run folder within a size. Local components write to them directly, so they are cut in place."""

import os
from contextlib import suppress
from pathlib import Path

MAX_LOG_BYTES = 16 * 2**20
"""A log that has grown beyond this is emptied, and that much of its end is kept as NAME.log.1."""


def cap_logs(folder: Path, limit: int = MAX_LOG_BYTES) -> None:
    """Rotates each log in the folder that is larger than `limit`."""
    for path in folder.glob("*.log"):
        cap_log(path, limit)


def cap_log(path: Path, limit: int) -> None:
    """Rotates one log, if it is larger than `limit`."""
    with suppress(OSError):
        if path.stat().st_size > limit:
            with path.open("r+b") as log:
                log.seek(-limit, os.SEEK_END)
                end = log.read(limit)
                log.truncate(0)  # Its writers append, so they go on at the new end.
            path.with_name(f"{path.name}.1").write_bytes(end)


def read_log(path: Path) -> bytes:
    """Returns all that is kept of a log, from before its last rotation too."""
    return b"".join(part.read_bytes() for part in (path.with_name(f"{path.name}.1"), path) if part.is_file())
