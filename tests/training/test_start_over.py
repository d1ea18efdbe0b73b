"""A learner that replaces its own program."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import logging, os, signal, sys
from rollcast.lifecycle.reports import Report
from rollcast.training.start_over import StartOver, attempt

if attempt():
    sys.exit(7)
signal.signal(signal.SIGTERM, lambda *_: None)
start_over = StartOver(Report(incarnation=1))
if sys.argv[1] == "before":
    signal.raise_signal(signal.SIGTERM)
if sys.argv[1] == "during":
    logging.getLogger("rollcast.training.start_over").addFilter(lambda _: signal.raise_signal(signal.SIGTERM))
start_over("a learner was lost")
"""


@pytest.mark.parametrize(("when", "code"), [("never", 7), ("before", 143), ("during", -signal.SIGTERM)])
def test_starting_over_forgets_no_request_to_stop(when, code):
    assert subprocess.run([sys.executable, "-c", PROGRAM, when], timeout=60).returncode == code
