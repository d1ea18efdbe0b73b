"""A learner other than the first. It has no files and no actors, and makes each update that learner 0 tells it of."""

import logging
import signal
from typing import NoReturn

from rollcast.algorithms.seat import gpu_id
from rollcast.envs.rollout import Rollout
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import Checkpoint
from rollcast.training.leading import Leaving, Ready, Study
from rollcast.training.partners import WATCH_SECONDS, Invitation, Partners
from rollcast.training.pieces import Assembly, Piece
from rollcast.training.state import TrainingState

log = logging.getLogger(__name__)


def follow(training: Training, partners: Partners, fingerprint: dict[str, str]) -> NoReturn:
    """Told to stop, it says so and goes on, so that learner 0 can save. It exits when the group breaks."""
    assembly = Assembly()
    state: TrainingState | None = None
    rollouts: list[Rollout] = []
    stops: list[int] = []
    while True:
        if stops:
            stops.clear()
            partners.tell(Leaving())
        message = partners.proxy.poll(WATCH_SECONDS)
        news = message.payload if message else None
        if isinstance(news, Invitation):
            partners.accept(news)
        elif isinstance(news, Piece):
            assembly.add(news)
        elif isinstance(news, Checkpoint):
            state = TrainingState.restore(training, assembly.complete(news), partners)
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda number, _: stops.append(number))
            partners.tell(Ready(fingerprint, gpu_id(partners.device)))
            log.info("learning with learner 0 from step %d", state.steps)
        elif isinstance(news, Rollout):
            rollouts.append(news)
        elif state and isinstance(news, Study):
            state.learn(rollouts, lambda: None)
            rollouts = []
