"""Warnings for the user, from code that does not know who is watching.

The same environment code runs in an actor, in a learner under `--debug`, and in `rollcast evaluate`. An actor sends its
warnings to the learner, and the learner puts them into its report. Anywhere else they are logged.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

MAX_WARNINGS = 64
"""Later warnings are dropped, so that an environment cannot fill the memory with them."""

_handler: Callable[[str], None] = logging.getLogger(__name__).warning
_given: set[str] = set()


def warn(warning: str) -> None:
    """Shows a warning, unless the same text has been shown before. So leave changing numbers out of the text."""
    if warning not in _given and len(_given) < MAX_WARNINGS:
        _given.add(warning)
        _handler(warning)


@contextmanager
def reported_to(handler: Callable[[str], None]) -> Iterator[None]:
    """Gives the warnings of the `with` block to `handler`, even those that were already shown outside it."""
    global _handler, _given
    outside, (_handler, _given) = (_handler, _given), (handler, set())
    try:
        yield
    finally:
        _handler, _given = outside
