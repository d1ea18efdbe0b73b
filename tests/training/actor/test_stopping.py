import signal
import threading
from types import SimpleNamespace

import pytest

from rollcast.envs.closing import close_env, guarded_by
from rollcast.lifecycle.reports import Report
from rollcast.training.actor import stopping as module
from rollcast.training.actor.stopping import Stopping, Terminated
from tests.helpers.warnings import collected_warnings

pytestmark = pytest.mark.timeout(60, method="thread")  # The other method would use SIGALRM too.


@pytest.fixture
def stopping(monkeypatch):
    monkeypatch.setattr(module, "write_termination_message", lambda _: None)
    handler, stopping = signal.getsignal(signal.SIGALRM), Stopping(Report(incarnation=1), close_seconds=1)
    with guarded_by(stopping.guard_close):
        yield stopping
    signal.signal(signal.SIGALRM, handler)


def test_a_signal_waits_for_a_close_in_progress(stopping):
    steps = []
    with pytest.raises(Terminated):
        close_env(SimpleNamespace(close=lambda: steps.extend([stopping.on_signal(), "finished"])))
    assert steps[-1] == "finished"


def test_a_close_that_hangs_or_fails_does_not_keep_the_next_from_finishing(stopping):
    stopping.requested, closed = True, []
    with collected_warnings() as warnings:
        for close in (threading.Event().wait, lambda: 1 / 0, lambda: closed.append(True)):
            close_env(SimpleNamespace(close=close))
    assert closed
    assert "did not finish within 1 s" in warnings[0] and "ZeroDivisionError" in warnings[1]
