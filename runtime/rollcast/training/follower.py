"""A learner other than the first. It has no files and no actors, and makes each update that learner 0 tells it of."""

import logging
import signal
from typing import NoReturn

from rollcast.algorithms.seat import gpu_id
from rollcast.envs.trajectory import Rollout
from rollcast.lifecycle.exit_codes import STOP_SIGNALS
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import Checkpoint
from rollcast.training.leading import Finished, Leaving, Ready, Study
from rollcast.training.partners import WATCH_SECONDS, Invitation, Partners
from rollcast.training.pieces import Assembly, Piece
from rollcast.training.state import TrainingState

log = logging.getLogger(__name__)


def follow(training: Training, partners: Partners, fingerprint: dict[str, str]) -> NoReturn:
    """Told to stop, it says so and goes on, so that learner 0 can save. It exits once that one is done or gone."""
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
            for number in STOP_SIGNALS:
                signal.signal(number, lambda number, _: stops.append(number))
            partners.tell(Ready(fingerprint, gpu_id(partners.device)))
            log.info("learning with learner 0 from step %d", state.steps)
        elif isinstance(news, Rollout):
            rollouts.append(news)
        elif state and isinstance(news, Study):
            state.learn(rollouts, lambda: None)
            rollouts = []
        elif message and isinstance(news, Finished):
            partners.part()
            partners.proxy.reply(message)
            log.info("learner 0 has finished the job")
            # It stays: killed before it exits, learner 0 may have lost its last checkpoint with its pod.
            while not stops and not partners.proxy.poll(WATCH_SECONDS):
                pass
            partners.start_over("learner 0 has come back")
