"""Learner 0's side of the other learners, and what it sends them."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from rollcast.algorithms.seat import gpu_id, refuse_shared_gpu
from rollcast.envs.trajectory import Rollout
from rollcast.lifecycle.reports import Report
from rollcast.messaging.message import SessionType
from rollcast.spec.fault_tolerance import FaultTolerance
from rollcast.training.crew import JobFailedError
from rollcast.training.fingerprint import difference
from rollcast.training.partners import WATCH_SECONDS, Partners
from rollcast.training.pieces import cut_up
from rollcast.training.resume import lose_exactness
from rollcast.training.state import TrainingState

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ready:
    fingerprint: dict[str, str]
    gpu: str | None


@dataclass(frozen=True)
class Study:
    """Make an update from the rollouts that have come since the last."""


@dataclass(frozen=True)
class Leaving:
    """The sender has been told to stop, and waits for learner 0 to save."""


@dataclass(frozen=True)
class Finished:
    """The job is done, and learner 0 exits once this is answered."""


class Followers:
    """Of a job's only learner: there are none."""

    @property
    def broken(self) -> bool:
        """Whether one has been lost, or asks to leave."""
        return False

    def gather(self, state: TrainingState, fingerprint: dict[str, str], report: Report) -> None:
        """Returns once they all have this state."""

    @contextmanager
    def studying(self, rollouts: Sequence[Rollout]) -> Iterator[None]:
        """Around an update, which they make too."""
        yield

    def regroup(self) -> None:
        """Once `broken`. It does not return."""

    def dismiss(self) -> None:
        """Once the job is done, so that they do not take this learner's exit for a fault."""


class RealFollowers(Followers):
    def __init__(self, partners: Partners, policy: FaultTolerance) -> None:
        self._partners, self._policy = partners, policy
        self._ready: dict[str, Ready] = {}
        self._leaving: str | None = None

    @property
    def broken(self) -> bool:
        self._listen(0)
        return bool(self._leaving or self._partners.loss)

    def gather(self, state: TrainingState, fingerprint: dict[str, str], report: Report) -> None:
        partners, deadline = self._partners, time.monotonic() + self._policy.startup_timeout_seconds
        while (here := 1 + len(partners.proxy.get_peers())) < partners.size:
            report.note = f"waiting: {here} of {partners.size} learners are here"
            partners.proxy.check_peers()
            if time.monotonic() > deadline:
                raise JobFailedError(f"startupTimeoutSeconds has passed: {here} of {partners.size} learners are here")
            time.sleep(WATCH_SECONDS)
        report.note = "waiting for the learners to connect through torch.distributed"
        partners.invite()
        with partners.entangled():
            for piece in cut_up(state.checkpoint(), self._policy.max_message_bytes):
                partners.tell(piece)
            while len(self._ready) < partners.size - 1:
                self._listen(WATCH_SECONDS)
        refuse_shared_gpu({"learner 0": gpu_id(partners.device)} | {name: r.gpu for name, r in self._ready.items()})
        for name, ready in self._ready.items():
            if differing := difference(ready.fingerprint, fingerprint):
                lose_exactness(state, report, f"{name} differs from learner 0 in {differing}")
        log.info("%d learners learn together from step %d", partners.size, state.steps)

    @contextmanager
    def studying(self, rollouts: Sequence[Rollout]) -> Iterator[None]:
        with self._partners.entangled():
            for news in (*rollouts, Study()):  # One to a message, as they came, so that each fits in one.
                self._partners.tell(news)
            yield

    def regroup(self) -> None:
        self._partners.start_over(self._partners.loss or f"{self._leaving} is stopping")

    def dismiss(self) -> None:
        proxy = self._partners.proxy
        with suppress(TimeoutError):
            proxy.broadcast("learners", SessionType.TASK, payload=Finished(), timeout=self._policy.peer_timeout_seconds)
        proxy.close()

    def _listen(self, seconds: float) -> None:
        if message := self._partners.proxy.poll(seconds):
            if isinstance(message.payload, Ready):
                self._ready[message.source] = message.payload
            elif isinstance(message.payload, Leaving):
                self._leaving = message.source
