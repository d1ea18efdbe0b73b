"""`metrics.jsonl`: the run's figures, one JSON object to a line, with no step twice."""

import os
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from rollcast.storage import layout
from rollcast.storage.fence import Fence, write_all


class _Row(msgspec.Struct):
    steps: int


class FigureLog:
    def __init__(self, fence: Fence, steps: int) -> None:
        """Drops the rows after `steps`, where the run resumes, and a last line that a crash cut short."""
        self._fence, self._path = fence, fence.folder / layout.FIGURES
        kept, self._steps = [], -1
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            with suppress(ValueError, msgspec.DecodeError):
                if self._steps < (row := msgspec.json.decode(line, type=_Row)).steps <= steps:
                    kept.append(line + b"\n")
                    self._steps = row.steps
        self._file = fence.replace(layout.FIGURES, b"".join(kept))
        self._last_line_at = sum(map(len, kept[:-1]))
        self._row: dict[str, object] = msgspec.json.decode(kept[-1]) if kept else {}

    def add(self, steps: int, figures: Mapping[str, object]) -> None:
        """More figures for the last row's step go into that row."""
        with self._fence.explained(self._path):
            if steps == self._steps:
                self._file.truncate(self._file.seek(self._last_line_at))
            self._row = {**(self._row if steps == self._steps else {"steps": steps}), **figures}
            self._steps, self._last_line_at = steps, self._file.tell()
            try:
                write_all(self._file, msgspec.json.encode(self._row) + b"\n")
            except OSError:
                self._file.truncate(self._file.seek(self._last_line_at))
                raise

    def sync(self) -> None:
        with self._fence.explained(self._path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
