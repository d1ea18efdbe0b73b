"""Learner 0's side of its followers: it sends them its state once, and then the rollouts of each update."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rollcast.algorithms.policy_set import PolicySet
from rollcast.envs.trajectory import Rollout
from rollcast.messaging.message import SessionType
from rollcast.models.devices import gpu_id, refuse_shared_gpu
from rollcast.spec.fault_tolerance import FaultTolerance
from rollcast.training.errors import JobFailedError
from rollcast.training.parallel.chunks import split_state
from rollcast.training.parallel.followers import Followers
from rollcast.training.parallel.group import POLL_SECONDS, TAG, LearnerGroup
from rollcast.training.parallel.messages import JobFinished, Leaving, Ready, UpdateCommand

log = logging.getLogger(__name__)


class RemoteFollowers(Followers):
    """The followers of a job with several learners."""

    def __init__(self, group: LearnerGroup, fault_tolerance: FaultTolerance) -> None:
        self._group, self._fault_tolerance = group, fault_tolerance
        self._ready: dict[str, Ready] = {}
        self._leaving: str | None = None

    @property
    def broken(self) -> bool:
        self._poll(0)
        return bool(self._leaving or self._group.lost_member)

    def gather(self, policies: PolicySet, set_note: Callable[[str], None]) -> dict[str, dict[str, str]]:
        group, deadline = self._group, time.monotonic() + self._fault_tolerance.startup_timeout_seconds
        while (here := 1 + len(group.proxy.get_peers())) < group.world_size:
            progress = f"{here} of {group.world_size} learners are here"
            set_note(f"waiting: {progress}")
            group.proxy.check_peers()  # A learner of another release will never arrive.
            if time.monotonic() > deadline:
                raise JobFailedError(f"startupTimeoutSeconds has passed: {progress}")
            time.sleep(POLL_SECONDS)
        set_note("waiting for the learners to connect through torch.distributed")
        group.invite()
        with group.reexec_on_loss():
            for message in split_state(policies.state_dict(), self._fault_tolerance.max_message_bytes):
                group.send(message)
            while len(self._ready) < group.world_size - 1:
                self._poll(POLL_SECONDS)
        refuse_shared_gpu({"learner 0": gpu_id(group.device)} | {name: r.gpu for name, r in self._ready.items()})
        log.info("%d learners learn together from step %d", group.world_size, policies.steps)
        return {name: ready.fingerprint for name, ready in self._ready.items()}

    @contextmanager
    def updating(self, rollouts: Sequence[Rollout]) -> Iterator[None]:
        with self._group.reexec_on_loss():
            for payload in (*rollouts, UpdateCommand()):  # Each rollout came in one message, so each fits in one.
                self._group.send(payload)
            yield

    def regroup(self) -> None:
        self._group.reexec(self._group.lost_member or f"{self._leaving} is stopping")

    def dismiss(self) -> None:
        proxy = self._group.proxy
        with suppress(TimeoutError):
            proxy.broadcast(
                TAG, SessionType.TASK, payload=JobFinished(), timeout=self._fault_tolerance.peer_timeout_seconds
            )
        proxy.close()

    def _poll(self, seconds: float) -> None:
        if message := self._group.proxy.poll(seconds):
            if isinstance(message.payload, Ready):
                self._ready[message.source] = message.payload
            elif isinstance(message.payload, Leaving):
                self._leaving = message.source
