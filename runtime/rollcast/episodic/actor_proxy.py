"""Many workers behind the interface of one actor."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from rollcast.episodic.connect import PROXY, WORKER, join
from rollcast.episodic.errors import RolloutError
from rollcast.episodic.experience import concat_experiences_by_agent
from rollcast.episodic.protocol import TRACEBACK, MessageType, PayloadKey, RolloutMode, whole_number
from rollcast.messaging.errors import ClosedError, PeerLostError
from rollcast.messaging.message import Replies, SessionMessage, SessionType

_RETRY_SECONDS = 0.1
_log = logging.getLogger("rollcast.episodic")


class ActorProxy:
    """`proxy_params` are Proxy's arguments; a job needs none. It blocks until the workers are connected."""

    def __init__(
        self,
        proxy_params: Mapping[str, Any] | None = None,
        experience_collecting_func: Callable[[dict[str, Any]], Any] = concat_experiences_by_agent,
    ) -> None:
        if not callable(experience_collecting_func):
            raise TypeError(f"experience_collecting_func should be callable; found {experience_collecting_func!r}")
        self._collect = experience_collecting_func
        self.proxy = join(proxy_params, kind=PROXY, peer=WORKER)
        self.seeds_used = 0
        """How many seeds the last call gave out, counting those of workers that were lost."""
        self._workers = self.proxy.get_peers(WORKER)

    def roll_out(
        self,
        mode: RolloutMode,
        models: Mapping[Any, Any] | None = None,
        epsilon_dict: Mapping[Any, Any] | None = None,
        seed: int | None = None,
    ) -> tuple[Any, Any]:
        """Each worker plays one episode, worker i with `seed + i`. EXIT stops them, and closes this proxy.

        Returns the performance by worker, and in TRAIN the joined experience by agent.
        """
        mode = RolloutMode(mode)
        if mode is RolloutMode.EXIT:
            self._dismiss()
            return None, None
        seed = None if seed is None else whole_number("seed", seed)
        request = {PayloadKey.RolloutMode: mode, PayloadKey.MODEL: models, PayloadKey.EPSILON: epsilon_dict}
        self.seeds_used = 0
        while not (replies := self._ask(request, seed)):
            # All were lost. Polling also raises once the policy has given up on them.
            self.proxy.poll(_RETRY_SECONDS)
        results = {reply.source: reply.payload for reply in replies}
        if failures := {worker: result[TRACEBACK] for worker, result in results.items() if TRACEBACK in result}:
            raise RolloutError(failures)
        performance = {worker: result[PayloadKey.PERFORMANCE] for worker, result in results.items()}
        if mode is not RolloutMode.TRAIN:
            return performance, None
        return performance, self._collect({worker: result[PayloadKey.EXPERIENCE] for worker, result in results.items()})

    def _ask(self, request: dict[PayloadKey, Any], seed: int | None) -> Replies:
        # One that died since the last call is asked too, so that the policy decides, whenever it died.
        live = self.proxy.get_peers(WORKER)
        workers = live if set(self._workers) <= set(live) else list(dict.fromkeys(self._workers + live))
        self._workers, self.seeds_used = workers, max(self.seeds_used, len(workers))
        tasks = [
            (worker, request | {PayloadKey.SEED: None if seed is None else seed + index})
            for index, worker in enumerate(workers)
        ]
        try:
            replies = self.proxy.scatter(MessageType.ROLLOUT, SessionType.TASK, tasks)
        except PeerLostError as error:
            # A caller that catches this goes on with the others, and gets it again if there are none.
            self._workers = [worker for worker in workers if worker not in error.peers] or workers
            raise
        if replies.missing:
            _log.warning("going on without the episodes of %s", ", ".join(replies.missing))
            self._workers = [reply.source for reply in replies]
        return replies

    def _dismiss(self) -> None:
        me, request = self.proxy.component_name, {PayloadKey.RolloutMode: RolloutMode.EXIT}
        for worker in self.proxy.get_peers(WORKER):
            message = SessionMessage(MessageType.ROLLOUT, me, worker, request, SessionType.NOTIFICATION)
            with suppress(PeerLostError, ClosedError):
                # Unlike isend, this does not wait for the minimal peers, who would come only to be dismissed.
                self.proxy.forward(message, worker)
        self.proxy.close()
