"""A learner that replaces its own program."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import logging, os, signal, sys
from rollcast.lifecycle.reports import Report
from rollcast.training.parallel.reexec import Reexec, reexec_count

if reexec_count():
    sys.exit(7)
signal.signal(signal.SIGTERM, lambda *_: None)
reexec = Reexec.prepare(Report(incarnation=1))
if sys.argv[1] == "before":
    signal.raise_signal(signal.SIGTERM)
if sys.argv[1] == "during":
    logging.getLogger("rollcast.training.parallel.reexec").addFilter(lambda _: signal.raise_signal(signal.SIGTERM))
reexec("a learner was lost")
"""


@pytest.mark.parametrize(("when", "code"), [("never", 7), ("before", 143), ("during", -signal.SIGTERM)])
def test_reexecuting_forgets_no_request_to_stop(when, code):
    assert subprocess.run([sys.executable, "-c", PROGRAM, when], timeout=60).returncode == code
