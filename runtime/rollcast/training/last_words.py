"""A component's last report, which reaches the supervisor even if Redis is gone."""

import os
from contextlib import suppress
from pathlib import Path

from rollcast.lifecycle import variables
from rollcast.lifecycle.reports import Report, encode_report


def leave_last_words(report: Report) -> None:
    if path := os.environ.get(variables.TERMINATION_LOG):
        with suppress(OSError):
            Path(path).write_bytes(encode_report(report))
