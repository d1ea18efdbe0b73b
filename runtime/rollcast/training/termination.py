"""A component's termination message: its last report, in a file, so it reaches the supervisor even without Redis."""

import os
from contextlib import suppress
from pathlib import Path

from rollcast.lifecycle import variables
from rollcast.lifecycle.reports import MAX_REPORT_BYTES, Report, encode_report


def write_termination_message(report: Report) -> None:
    """Writes the report where the supervisor has asked for it, if it has."""
    if path := os.environ.get(variables.TERMINATION_LOG):
        with suppress(OSError):
            limit = int(os.environ.get(variables.TERMINATION_BYTES, MAX_REPORT_BYTES))
            Path(path).write_bytes(encode_report(report, limit))
