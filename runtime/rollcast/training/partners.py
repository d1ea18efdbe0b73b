"""The seat of one learner among several. Learner 0 runs the job, and the others make each of its updates with it.

They meet in a messaging group of their own, which carries the state and the rollouts, and whose heartbeats say who is
alive. Gradients go through torch.distributed.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from rollcast.algorithms.seat import Seat
from rollcast.errors import UnfixableError
from rollcast.lifecycle import variables
from rollcast.lifecycle.reports import Report
from rollcast.messaging.errors import CodecError
from rollcast.messaging.message import SessionType
from rollcast.messaging.proxy import Connection, Proxy
from rollcast.spec.job import JobSpec
from rollcast.training.collectives import Meeting, broadcast
from rollcast.training.start_over import StartOver

WATCH_SECONDS = 0.05
_LEADER, _FOLLOWER = "leader", "follower"

T = TypeVar("T")


@dataclass(frozen=True)
class Invitation:
    host: str
    port: int
    device: str


class Partners(Seat):
    def __init__(self, spec: JobSpec, rank: int, device: torch.device, report: Report) -> None:
        super().__init__(device)
        self.rank, self.size, self._policy = rank, spec.learner.replicas, spec.fault_tolerance
        self._host, self.start_over = os.environ[variables.HOST], StartOver(report)
        self._members: set[Connection] = set()
        self._group: Any = None
        self._entangled = bool(rank)
        """Its state is between two whole ones, or is only a copy."""
        self.proxy = Proxy(
            f"{os.environ[variables.GROUP]}-learners",
            _FOLLOWER if rank else _LEADER,
            {_LEADER if rank else _FOLLOWER: 0},
            enable_rejoin=True,
            enable_message_cache_for_rejoin=False,
        )

    @property
    def loss(self) -> str | None:
        """Says who has left the group, if anybody has."""
        gone = self._members - self.proxy.connections()
        return f"{min(gone).name} was lost" if gone else None

    def invite(self) -> None:
        """For learner 0, once the others are connected."""
        self._watch()
        with self.entangled():
            meeting = Meeting(self._host, None, self._policy.startup_timeout_seconds)
            self.tell(Invitation(meeting.host, meeting.port, self.device.type))
            self._join(meeting)

    def accept(self, invitation: Invitation) -> None:
        if invitation.device != self.device.type:
            raise UnfixableError(f"learner 0 learns on {invitation.device}, but this one on {self.device.type}")
        self._watch()
        patience = self._policy.startup_timeout_seconds
        self._join(self._unless_lost(lambda: Meeting(invitation.host, invitation.port, patience)))

    def tell(self, payload: object) -> None:
        """From learner 0 to all others, or from one of them to it."""
        try:
            self.proxy.ibroadcast("learners", SessionType.NOTIFICATION, payload=payload)
        except CodecError as error:
            raise UnfixableError(f"cannot send to the other learners: {error}") from None

    @contextmanager
    def entangled(self) -> Iterator[None]:
        """Meanwhile, the loss of a learner makes this one start over at once."""
        self._entangled = True
        try:
            yield
        finally:
            self._entangled = False

    def part(self) -> None:
        """From now on, a learner that goes is no loss to this one."""
        self._entangled = False
        # The proxy would warn of one whose connection closes before its goodbye has been read.
        logging.getLogger("rollcast.proxy").setLevel(logging.ERROR)

    def add_up(self, tensor: Tensor) -> None:
        self._unless_lost(lambda: self._group.allreduce([tensor]).wait())

    def take_first(self, tensor: Tensor) -> None:
        self._unless_lost(lambda: broadcast(self._group, tensor))

    def _join(self, meeting: Meeting) -> None:
        self._group = self._unless_lost(lambda: meeting.join(self._host, self.rank, self.size, self.device))

    def _unless_lost(self, collective: Callable[[], T]) -> T:
        try:
            return collective()
        except RuntimeError:
            # If a learner was lost, the watcher is about to start over. Any other error is this one's own.
            time.sleep(self._policy.peer_timeout_seconds + 1)
            raise

    def _watch(self) -> None:
        def watch() -> None:
            while True:
                if self._entangled and (loss := self.loss):
                    self.start_over(loss)
                time.sleep(WATCH_SECONDS)

        self._members = self.proxy.connections()
        if len(self._members) < (1 if self.rank else self.size - 1):
            self.start_over("a learner was lost as the group formed")
        threading.Thread(target=watch, name="rollcast-partners", daemon=True).start()
