"""A learner other than the first. It has no files and no actors, and makes each update that learner 0 tells it of."""

import logging
import signal
import time
from dataclasses import replace
from functools import partial

from rollcast.algorithms.policy import Arrays
from rollcast.lifecycle.exit_codes import TERMINATED_EXIT_CODE
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import Checkpoint
from rollcast.training.leading import Ready, Segment
from rollcast.training.partners import WATCH_SECONDS, Invitation, Partners
from rollcast.training.state import TrainingState

# When all are told to stop, learner 0 may just be starting an update, which it must finish before it can save.
LINGER_SECONDS = 2

log = logging.getLogger(__name__)


def follow(training: Training, partners: Partners, fingerprint: dict[str, str]) -> int:
    """Until it is told to stop. Returns the exit code."""
    segments: dict[str, Arrays] = {}
    state: TrainingState | None = None
    stops: list[float] = []
    while not stops or time.monotonic() < stops[0] + LINGER_SECONDS:
        message = partners.proxy.poll(WATCH_SECONDS)
        news = message.payload if message else None
        if isinstance(news, Invitation):
            partners.accept(news)
        elif isinstance(news, Segment):
            segments[news.name] = news.arrays
        elif isinstance(news, Checkpoint):
            readers = {name: partial(segments.pop, name) for name in segments}
            state = TrainingState.restore(training, replace(news, segments=readers), partners)
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: stops.append(time.monotonic()))
            partners.tell(Ready(fingerprint))
            log.info("learning with learner 0 from step %d", state.steps)
        elif state and isinstance(news, list):
            state.learn(news, lambda: None)
    return TERMINATED_EXIT_CODE
