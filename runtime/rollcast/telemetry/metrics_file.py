"""Writes a run's metrics to `metrics.jsonl`, one JSON object to a line, and to a TensorBoard event file."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from rollcast.storage import filenames
from rollcast.storage.fence import Fence, write_all
from rollcast.telemetry import tensorboard_events

Row = dict[str, Any]
"""One line of `metrics.jsonl`: `steps`, and the metrics at that step by name."""


def read_rows(path: Path) -> list[Row]:
    """Reads a `metrics.jsonl`. It skips lines that a crash cut short, and rows whose step does not increase."""
    rows: list[Row] = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            row = msgspec.json.decode(line, type=Row)
            if type(row.get("steps")) is int and row["steps"] > (rows[-1]["steps"] if rows else -1):
                rows.append(row)
    return rows


class _RecordFile:
    """A file that grows by one record at a time, and whose last record can be replaced."""

    def __init__(self, fence: Fence, name: str, file: BinaryIO, last_offset: int) -> None:
        self._fence, self._path = fence, fence.folder / name
        self.file, self._last_offset = file, last_offset

    @classmethod
    def create(cls, fence: Fence, name: str, records: list[bytes]) -> "_RecordFile":
        return cls(fence, name, fence.replace(name, b"".join(records)), sum(map(len, records[:-1])))

    def add(self, record: bytes, *, replace_last: bool) -> None:
        with self._fence.explain_errors(self._path):
            if replace_last:
                self.file.truncate(self.file.seek(self._last_offset))
            self._last_offset = self.file.tell()
            try:
                write_all(self.file, record)
            except OSError:
                self.file.truncate(self.file.seek(self._last_offset))
                raise

    def sync(self) -> None:
        with self._fence.explain_errors(self._path):
            os.fsync(self.file.fileno())


class MetricsFile:
    """The metrics files of a run folder, open for appending. No step appears in them twice, even after a resume."""

    def __init__(self, lines: _RecordFile, events: _RecordFile, last_row: Row) -> None:
        self._lines, self._events, self._last_row = lines, events, last_row

    @classmethod
    def open(cls, fence: Fence, steps: int) -> "MetricsFile":
        """Opens the files for a run that starts or resumes at `steps`, and drops any rows after that step."""
        path, now = fence.folder / filenames.METRICS, time.time()
        rows = [row for row in (read_rows(path) if path.exists() else []) if row["steps"] <= steps]
        last_row: Row = rows[-1] if rows else {}
        lines = _RecordFile.create(fence, filenames.METRICS, [_line(row) for row in rows])
        # The event file gets a new name, because a running TensorBoard never reads the start of a file again.
        old_event_files = list((fence.folder / filenames.TENSORBOARD).glob("events.out.tfevents.*.rollcast"))
        start = now - _seconds(last_row)
        records = [
            tensorboard_events.first_record(start),
            *(tensorboard_events.row_record(row, start + _seconds(row)) for row in rows),
        ]
        name = f"{filenames.TENSORBOARD}/events.out.tfevents.{now:.0f}.{os.urandom(4).hex()}.rollcast"
        events = _RecordFile.create(fence, name, records)
        for path in old_event_files:
            fence.remove(f"{filenames.TENSORBOARD}/{path.name}")
        return cls(lines, events, last_row)

    def add(self, steps: int, metrics: Mapping[str, object]) -> None:
        """Appends a row. If the last row has the same step, the metrics are merged into that row instead."""
        same_step = steps == self._last_row.get("steps")
        self._last_row = {**(self._last_row if same_step else {"steps": steps}), **metrics}
        self._lines.add(_line(self._last_row), replace_last=same_step)
        self._events.add(tensorboard_events.row_record(self._last_row, time.time()), replace_last=same_step)

    def sync(self) -> None:
        """Returns once the rows so far would survive a power cut."""
        self._lines.sync()  # The event file can be rebuilt from this one.

    def close(self) -> None:
        self._lines.file.close()
        self._events.file.close()


def _line(row: Row) -> bytes:
    return msgspec.json.encode(row) + b"\n"


def _seconds(row: Row) -> float:
    return float(seconds) if isinstance(seconds := row.get("seconds"), int | float) else 0.0
