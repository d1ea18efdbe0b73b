"""Learner 0's side of the other learners, and what it sends them."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rollcast.algorithms.policy import Arrays
from rollcast.envs.rollout import Rollout
from rollcast.lifecycle.notes import Report
from rollcast.storage.checkpoints import Checkpoint
from rollcast.training.crew import JobFailedError
from rollcast.training.fingerprint import difference
from rollcast.training.partners import WATCH_SECONDS, Partners
from rollcast.training.resume import lose_exactness
from rollcast.training.state import TrainingState

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Segment:
    """Those of a replay buffer come before their checkpoint, one to a message."""

    name: str
    arrays: Arrays


@dataclass(frozen=True)
class Ready:
    fingerprint: dict[str, str]


class Followers:
    """Of a job's only learner: there are none."""

    @property
    def broken(self) -> bool:
        """Whether one has been lost."""
        return False

    def gather(self, state: TrainingState, fingerprint: dict[str, str], report: Report) -> None:
        """Returns once they all have this state."""

    @contextmanager
    def studying(self, rollouts: Sequence[Rollout]) -> Iterator[None]:
        """Around an update, which they make too."""
        yield

    def regroup(self) -> None:
        """Once `broken`. It does not return."""


class RealFollowers(Followers):
    def __init__(self, partners: Partners, patience: float) -> None:
        self._partners, self._patience = partners, patience

    @property
    def broken(self) -> bool:
        return bool(self._partners.loss)

    def gather(self, state: TrainingState, fingerprint: dict[str, str], report: Report) -> None:
        partners, deadline = self._partners, time.monotonic() + self._patience
        while (here := 1 + len(partners.proxy.get_peers())) < partners.size:
            report.note = f"waiting: {here} of {partners.size} learners are here"
            if time.monotonic() > deadline:
                raise JobFailedError(f"startupTimeoutSeconds has passed: {here} of {partners.size} learners are here")
            time.sleep(WATCH_SECONDS)
        report.note = "waiting for the learners to connect through torch.distributed"
        partners.invite()
        with partners.entangled():
            self._send(state.checkpoint())
            for _, message in zip(range(1, partners.size), partners.proxy.receive(), strict=False):
                if differing := difference(message.payload.fingerprint, fingerprint):
                    lose_exactness(state, report, f"{message.source} differs from learner 0 in {differing}")
        log.info("%d learners learn together from step %d", partners.size, state.steps)

    @contextmanager
    def studying(self, rollouts: Sequence[Rollout]) -> Iterator[None]:
        with self._partners.entangled():
            self._partners.tell(list(rollouts))
            yield

    def regroup(self) -> None:
        self._partners.start_over_if_broken()

    def _send(self, checkpoint: Checkpoint) -> None:
        for name, read in checkpoint.segments.items():
            self._partners.tell(Segment(name, read()))
        self._partners.tell(replace(checkpoint, segments={}))
