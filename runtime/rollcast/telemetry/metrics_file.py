"""The run's figures, with no step twice: in `metrics.jsonl`, one JSON object to a line, and for TensorBoard."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from rollcast.storage import filenames
from rollcast.storage.fence import Fence, write_all
from rollcast.telemetry import tensorboard_events

Row = dict[str, Any]


def read_rows(path: Path) -> list[Row]:
    """Without any that a crash cut short, or whose step does not follow the one before."""
    rows: list[Row] = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            row = msgspec.json.decode(line, type=Row)
            if type(row.get("steps")) is int and row["steps"] > (rows[-1]["steps"] if rows else -1):
                rows.append(row)
    return rows


class _Records:
    """A file that grows by one record at a time, and whose last can be replaced."""

    def __init__(self, fence: Fence, name: str, records: list[bytes]) -> None:
        self._fence, self._path = fence, fence.folder / name
        self.file = fence.replace(name, b"".join(records))
        self._last_at = sum(map(len, records[:-1]))

    def add(self, record: bytes, *, instead_of_last: bool) -> None:
        with self._fence.explained(self._path):
            if instead_of_last:
                self.file.truncate(self.file.seek(self._last_at))
            self._last_at = self.file.tell()
            try:
                write_all(self.file, record)
            except OSError:
                self.file.truncate(self.file.seek(self._last_at))
                raise

    def sync(self) -> None:
        with self._fence.explained(self._path):
            os.fsync(self.file.fileno())


class MetricsFile:
    def __init__(self, lines: _Records, events: _Records, last_row: Row) -> None:
        self._lines, self._events, self._row = lines, events, last_row

    @classmethod
    def open(cls, fence: Fence, steps: int) -> "MetricsFile":
        """Drops the rows after `steps`, where the run resumes."""
        path, now = fence.folder / filenames.METRICS, time.time()
        rows = [row for row in (read_rows(path) if path.exists() else []) if row["steps"] <= steps]
        last_row: Row = rows[-1] if rows else {}
        lines = _Records(fence, filenames.METRICS, [_line(row) for row in rows])
        # A new name, because a TensorBoard that is watching never reads a file's beginning again.
        earlier = list((fence.folder / filenames.TENSORBOARD).glob("events.out.tfevents.*.rollcast"))
        start = now - _seconds(last_row)
        records = [
            tensorboard_events.first_record(start),
            *(tensorboard_events.row_record(row, start + _seconds(row)) for row in rows),
        ]
        name = f"{filenames.TENSORBOARD}/events.out.tfevents.{now:.0f}.{os.urandom(4).hex()}.rollcast"
        events = _Records(fence, name, records)
        for path in earlier:
            fence.remove(f"{filenames.TENSORBOARD}/{path.name}")
        return cls(lines, events, last_row)

    def add(self, steps: int, figures: Mapping[str, object]) -> None:
        """More figures for the last row's step go into that row."""
        again = steps == self._row.get("steps")
        self._row = {**(self._row if again else {"steps": steps}), **figures}
        self._lines.add(_line(self._row), instead_of_last=again)
        self._events.add(tensorboard_events.row_record(self._row, time.time()), instead_of_last=again)

    def sync(self) -> None:
        self._lines.sync()  # The events can be made again from these.

    def close(self) -> None:
        self._lines.file.close()
        self._events.file.close()


def _line(row: Row) -> bytes:
    return msgspec.json.encode(row) + b"\n"


def _seconds(row: Row) -> float:
    return float(seconds) if isinstance(seconds := row.get("seconds"), int | float) else 0.0
