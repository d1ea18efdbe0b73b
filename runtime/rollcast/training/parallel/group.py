"""One learner's membership of the group of learners: its messages, its collectives, and its watch on the others."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor

from rollcast.errors import UnfixableError
from rollcast.lifecycle import variables
from rollcast.lifecycle.reports import Report
from rollcast.messaging.errors import CodecError
from rollcast.messaging.message import SessionType
from rollcast.messaging.proxy import Connection, Proxy
from rollcast.models.dist_context import DistContext
from rollcast.spec.job import JobSpec
from rollcast.training.parallel.collectives import Rendezvous, broadcast, sum_in_rank_order
from rollcast.training.parallel.messages import Invitation
from rollcast.training.parallel.reexec import Reexec

POLL_SECONDS = 0.05
TAG = "learners"
_LEADER, _FOLLOWER = "leader", "follower"

T = TypeVar("T")


class LearnerGroup(DistContext):
    """The `DistContext` of one learner among several. Get it from `LearnerGroup.connect`."""

    def __init__(
        self, spec: JobSpec, rank: int, device: torch.device | None, host: str, proxy: Proxy, reexec: Reexec
    ) -> None:
        super().__init__(device)
        self.rank, self.world_size, self.proxy, self.reexec = rank, spec.learner.replicas, proxy, reexec
        self._fault_tolerance, self._host = spec.fault_tolerance, host
        self._members: set[Connection] = set()
        self._process_group: Any = None
        self._reexec_on_loss = rank > 0
        """True while this learner's state is not worth saving: in the middle of an update, or always in a follower."""

    @classmethod
    def connect(cls, spec: JobSpec, rank: int, device: torch.device | None, report: Report) -> "LearnerGroup":
        """Joins the learners' messaging group. It does not wait for the others."""
        reexec = Reexec.prepare(report)
        proxy = Proxy(
            f"{os.environ[variables.GROUP]}-learners",
            _FOLLOWER if rank else _LEADER,
            {_LEADER if rank else _FOLLOWER: 0},
            enable_rejoin=True,
            enable_message_cache_for_rejoin=False,
        )
        return cls(spec, rank, device, os.environ[variables.HOST], proxy, reexec)

    @property
    def lost_member(self) -> str | None:
        """Says which learner has left the group, if any has."""
        gone = self._members - self.proxy.connections()
        return f"{min(gone).name} was lost" if gone else None

    def invite(self) -> None:
        """Forms the torch.distributed group. Learner 0 calls this, once the others are connected."""
        self._watch_members()
        with self.reexec_on_loss():
            rendezvous = Rendezvous.open(self._host, None, self._fault_tolerance.startup_timeout_seconds)
            self.send(Invitation(rendezvous.host, rendezvous.port, self.device.type))
            self._join(rendezvous)

    def accept(self, invitation: Invitation) -> None:
        """Joins the torch.distributed group. A follower calls this."""
        if invitation.device != self.device.type:
            raise UnfixableError(f"learner 0 learns on {invitation.device}, but this one on {self.device.type}")
        self._watch_members()
        timeout = self._fault_tolerance.startup_timeout_seconds
        self._join(self._run_collective(lambda: Rendezvous.open(invitation.host, invitation.port, timeout)))

    def send(self, payload: object) -> None:
        """Sends a message from learner 0 to all followers, or from a follower to learner 0."""
        try:
            self.proxy.ibroadcast(TAG, SessionType.NOTIFICATION, payload=payload)
        except CodecError as error:
            raise UnfixableError(f"cannot send to the other learners: {error}") from None

    @contextmanager
    def reexec_on_loss(self) -> Iterator[None]:
        """Within the `with` block, losing a learner makes this one re-execute at once, even inside a collective."""
        self._reexec_on_loss = True
        try:
            yield
        finally:
            self._reexec_on_loss = False

    def ignore_losses(self) -> None:
        """From now on, a learner that goes is no fault. A follower calls this when the job is done."""
        self._reexec_on_loss = False
        # The proxy would warn of a learner whose connection closes before its goodbye has been read.
        logging.getLogger("rollcast.proxy").setLevel(logging.ERROR)

    def all_reduce(self, tensor: Tensor) -> None:
        if self.device.type == "cuda" and self.world_size > 2:  # Two numbers have the same sum in either order.
            self._run_collective(lambda: sum_in_rank_order(self._process_group, tensor))
        else:
            self._run_collective(lambda: self._process_group.allreduce([tensor]).wait())

    def broadcast(self, tensor: Tensor) -> None:
        self._run_collective(lambda: broadcast(self._process_group, tensor))

    def _join(self, rendezvous: Rendezvous) -> None:
        self._process_group = self._run_collective(
            lambda: rendezvous.join(self._host, self.rank, self.world_size, self.device)
        )

    def _run_collective(self, collective: Callable[[], T]) -> T:
        try:
            return collective()
        except RuntimeError:
            # If a learner was lost, the watching thread is about to re-execute. Any other error is this learner's own.
            time.sleep(self._fault_tolerance.peer_timeout_seconds + 1)
            raise

    def _watch_members(self) -> None:
        def watch() -> None:
            while True:
                if self._reexec_on_loss and (lost := self.lost_member):
                    self.reexec(lost)
                time.sleep(POLL_SECONDS)

        self._members = self.proxy.connections()
        if len(self._members) < (1 if self.rank else self.world_size - 1):
            self.reexec("a learner was lost as the group formed")
        threading.Thread(target=watch, name="rollcast-learner-group", daemon=True).start()
