"""Closes users' environments. Every `close()` goes through here, so that an actor can give each one a time limit."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from rollcast import job_warnings

_guard: Callable[[], AbstractContextManager[None]] = nullcontext


def close_env(env: Any) -> None:
    """Closes an environment. An error is only a warning: one that has failed may fail again, and hide the cause."""
    if close := getattr(env, "close", None):
        with _guard():
            try:
                close()
            except Exception as error:
                job_warnings.warn(f"an environment's close() failed: {type(error).__name__}: {error}")


@contextmanager
def guarded_by(guard: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """Runs each `close()` of the `with` block inside `guard()`."""
    global _guard
    outside, _guard = _guard, guard
    try:
        yield
    finally:
        _guard = outside
