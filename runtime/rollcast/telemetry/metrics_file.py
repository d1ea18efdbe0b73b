"""Writes a run's metrics to `metrics.jsonl` and `evaluations.jsonl`, one JSON object to a line, and for TensorBoard."""

import os
import time
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from rollcast.storage import filenames
from rollcast.storage.fence import Fence, write_all
from rollcast.telemetry import tensorboard_events

Row = dict[str, Any]
"""One line of `metrics.jsonl`: `steps`, and the metrics at that step by name."""
WEIGHTS_HASH = "weightsHash"


def read_rows(path: Path) -> list[Row]:
    """Reads either file. It skips lines that a crash cut short, and rows whose step does not increase."""
    return _parse_rows(path.read_bytes(), -1)


class RowReader:
    """Follows either file while a learner appends to it, or replaces it on a resume. It gives no step twice."""

    def __init__(self, path: Path, after_steps: int = -1) -> None:
        self._path, self._last_step = path, after_steps
        self._position, self._last_line = 0, b""

    def new_rows(self) -> list[Row]:
        """Returns the rows that are past all those that it has returned before."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._position - len(self._last_line))
                if file.read(len(self._last_line)) != self._last_line:  # The file has been replaced.
                    self._position, self._last_line = file.seek(0), b""
                data = file.read()
        except FileNotFoundError:
            return []
        if data := data[: data.rfind(b"\n") + 1]:
            self._position, self._last_line = self._position + len(data), data[data.rfind(b"\n", 0, -1) + 1 :]
        rows = _parse_rows(data, self._last_step)
        self._last_step = rows[-1]["steps"] if rows else self._last_step
        return rows


def _parse_rows(data: bytes, after_steps: int) -> list[Row]:
    rows: list[Row] = []
    for line in data.splitlines():
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            row = msgspec.json.decode(line, type=Row)
            if type(row.get("steps")) is int and row["steps"] > (rows[-1]["steps"] if rows else after_steps):
                rows.append(row)
    return rows


def evaluations_in(rows: Sequence[Row]) -> list[Row]:
    """Returns the evaluations that rows of `metrics.jsonl` name. A run of release 0.1.0 has no other record of them."""
    scores = {row["evalSteps"]: row.get("evalReturn") for row in rows if type(row.get("evalSteps")) is int}
    return [{"steps": steps, "meanReturn": score} for steps, score in sorted(scores.items())]


def extend_events(folder: Path) -> None:
    """Appends a copied run's new rows to an event file, since the one in a bucket lags until the run ends."""
    rows, evaluations = (_rows_if_any(folder / name) for name in filenames.ROW_FILES)
    events, record = (folder / filenames.TENSORBOARD / name for name in ("events.out.tfevents.0.rollcast", ".steps"))
    if not rows:
        return
    start, done = time.time() - _seconds(rows[-1]), [-1, -1]
    if events.exists() and record.exists():
        start, *done = msgspec.json.decode(record.read_bytes())
    else:
        events.parent.mkdir(exist_ok=True)
        events.write_bytes(tensorboard_events.first_record(start))
    records = _event_records(rows, [row for row in evaluations if row["steps"] > done[1]], start, after_steps=done[0])
    with events.open("ab") as file:
        file.writelines(records)
    reached = [max([last, *(row["steps"] for row in new)]) for last, new in zip(done, (rows, evaluations), strict=True)]
    record.write_bytes(msgspec.json.encode([start, *reached]))


def _event_records(rows: list[Row], evaluations: list[Row], start: float, after_steps: int = -1) -> list[bytes]:
    """The records of the rows beyond `after_steps`, and of the evaluations, for a run that began at `start`."""
    row_steps = [row["steps"] for row in rows]
    timed = [(_without_evaluation(row), _seconds(row)) for row in rows if row["steps"] > after_steps]
    for row in evaluations:
        timed.append(
            (_as_metrics(row), _seconds(rows[max(bisect_right(row_steps, row["steps"]) - 1, 0)] if rows else {}))
        )
    timed.sort(key=lambda pair: pair[0]["steps"])
    return [tensorboard_events.row_record(row, start + seconds) for row, seconds in timed]


class _RecordFile:
    """A file that grows by one whole record at a time."""

    def __init__(self, fence: Fence, name: str, records: list[bytes]) -> None:
        self._fence, self._path = fence, fence.folder / name
        self.file = fence.replace(name, data := b"".join(records))
        self._size = len(data)

    def add(self, record: bytes) -> None:
        try:
            write_all(self.file, record)
        except OSError:
            with self._fence.explain_errors(self._path):
                self.file.truncate(self.file.seek(self._size))
                raise
        self._size += len(record)

    def sync(self) -> None:
        with self._fence.explain_errors(self._path):
            os.fsync(self.file.fileno())


class MetricsFile:
    """The metrics files of a run folder, open for appending. No step appears in them twice, even after a resume."""

    def __init__(self, fence: Fence, lines: _RecordFile, events: _RecordFile, last_row: Row) -> None:
        self._fence, self._lines, self._events = fence, lines, events
        self._evaluation_lines: _RecordFile | None = None
        self.last_row = last_row
        """The last row of `metrics.jsonl`. Before the first, it has only `steps`, which is 0."""

    @classmethod
    def open(cls, fence: Fence, steps: int, evaluated_steps: int = 0) -> "MetricsFile":
        """Opens the files for a run that starts or resumes at `steps`, and drops any rows after that step.

        `evaluated_steps` is the step of its latest evaluation. Any later ones will be played again.
        """
        folder, now = fence.folder, time.time()
        rows = [row for row in _rows_if_any(folder / filenames.METRICS) if row["steps"] <= steps]
        evaluations = _rows_if_any(folder / filenames.EVALUATIONS) or evaluations_in(rows)
        evaluations = [row for row in evaluations if row["steps"] <= evaluated_steps]
        # The event file gets a new name, because a running TensorBoard never reads the start of a file again.
        old_event_files = list((folder / filenames.TENSORBOARD).glob("events.out.tfevents.*.rollcast"))
        start = now - _seconds(rows[-1] if rows else {})
        records = _event_records(rows, evaluations, start)
        name = f"{filenames.TENSORBOARD}/events.out.tfevents.{now:.0f}.{os.urandom(4).hex()}.rollcast"
        lines = _RecordFile(fence, filenames.METRICS, [_line(row) for row in rows])
        events = _RecordFile(fence, name, [tensorboard_events.first_record(start), *records])
        for path in old_event_files:
            fence.remove(f"{filenames.TENSORBOARD}/{path.name}")
        opened = cls(fence, lines, events, rows[-1] if rows else {"steps": 0})
        if evaluations or (folder / filenames.EVALUATIONS).exists():
            opened._evaluation_lines = _RecordFile(fence, filenames.EVALUATIONS, [_line(row) for row in evaluations])
        return opened

    def add(self, row: Row) -> None:
        """Appends a row to `metrics.jsonl`."""
        self._lines.add(_line(row))
        self._events.add(tensorboard_events.row_record(_without_evaluation(row), time.time()))
        self.last_row = row

    def add_evaluation(self, row: Row) -> None:
        """Appends a row to `evaluations.jsonl`. TensorBoard gets it at the step of the policy that was evaluated."""
        self._evaluation_lines = self._evaluation_lines or _RecordFile(self._fence, filenames.EVALUATIONS, [])
        self._evaluation_lines.add(_line(row))
        self._events.add(tensorboard_events.row_record(_as_metrics(row), time.time()))

    def fill_in_evaluations(self) -> None:
        """Gives each row the last evaluation up to its own step, in place of the last one that had finished in time."""
        evaluations = _rows_if_any(self._fence.folder / filenames.EVALUATIONS)
        rows = read_rows(self._fence.folder / filenames.METRICS) if evaluations else []
        steps = [row["steps"] for row in evaluations]
        for row in rows:
            # An evaluation without `episodes` was taken from the rows of release 0.1.0, which stay as they are.
            if (count := bisect_right(steps, row["steps"])) and "episodes" in evaluations[count - 1]:
                row.update(evalReturn=evaluations[count - 1].get("meanReturn"), evalSteps=steps[count - 1])
        if rows:
            earlier, self._lines = self._lines, _RecordFile(self._fence, filenames.METRICS, list(map(_line, rows)))
            earlier.file.close()

    def sync(self) -> None:
        """Returns once the rows so far would survive a power cut. The event file can be rebuilt from them."""
        for lines in filter(None, (self._lines, self._evaluation_lines)):
            lines.sync()

    def close(self) -> None:
        for records in filter(None, (self._lines, self._evaluation_lines, self._events)):
            records.file.close()


def _rows_if_any(path: Path) -> list[Row]:
    return read_rows(path) if path.exists() else []


def opponent_metrics(evaluation: Row) -> Row:
    """Returns an evaluation's results against its opponents, with names such as opponents/random/wins."""
    matches = evaluation.get("opponents")
    return {f"opponents/{name}": match for name, match in matches.items()} if isinstance(matches, dict) else {}


def _as_metrics(evaluation: Row) -> Row:
    own = {"steps": evaluation["steps"], "evalReturn": evaluation.get("meanReturn"), "evalSteps": evaluation["steps"]}
    return own | opponent_metrics(evaluation)


def _without_evaluation(row: Row) -> Row:
    return row | {"evalReturn": None, "evalSteps": None}


def _line(row: Row) -> bytes:
    return msgspec.json.encode(row) + b"\n"


def _seconds(row: Row) -> float:
    return float(seconds) if isinstance(seconds := row.get("seconds"), int | float) else 0.0
