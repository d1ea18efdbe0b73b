"""Lets Ctrl-C and SIGTERM stop a run, for as long as it lasts."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def handlers_restored() -> Iterator[None]:
    """Restores the caller's signal handlers afterwards, because `rollcast.run` runs in a user's program."""
    earlier = {number: signal.getsignal(number) for number in _SIGNALS} if _is_main_thread() else {}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def stop_on_signals(interrupt: Callable[[], None]) -> None:
    """Makes each of the signals call `interrupt`. Outside the main thread, it does nothing."""
    for number in _SIGNALS if _is_main_thread() else ():
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
            signal.signal(number, lambda *_: interrupt())


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
