"""`ActorProxy`, which puts many workers behind the interface of one actor."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from rollcast.episodic.connect import PROXY, WORKER, connect
from rollcast.episodic.errors import RolloutError
from rollcast.episodic.experience import concat_experiences_by_agent
from rollcast.episodic.protocol import TRACEBACK, MessageType, PayloadKey, RolloutMode, whole_number
from rollcast.messaging.errors import ClosedError, PeerLostError
from rollcast.messaging.message import Replies, SessionMessage, SessionType

_RETRY_SECONDS = 0.1
_log = logging.getLogger("rollcast.episodic")


class ActorProxy:
    """An actor that has each of its `ActorWorker`s run an episode. The constructor blocks until they are connected.

    Args:
        proxy_params: The arguments for `Proxy`. In a job, none are needed.
        experience_collecting_func: A function that joins the workers' experience, which it gets as a dict by worker
            name.
    """

    def __init__(
        self,
        proxy_params: Mapping[str, Any] | None = None,
        experience_collecting_func: Callable[[dict[str, Any]], Any] = concat_experiences_by_agent,
    ) -> None:
        if not callable(experience_collecting_func):
            raise TypeError(f"experience_collecting_func should be callable; found {experience_collecting_func!r}")
        self._collect = experience_collecting_func
        self.proxy = connect(proxy_params, kind=PROXY, peer=WORKER)
        """The `Proxy` that connects the learner to the workers."""
        self.seeds_used = 0
        """The number of seeds that the last `roll_out` gave out, including those of workers that were lost."""
        self._workers = self.proxy.get_peers(WORKER)

    def roll_out(
        self,
        mode: RolloutMode,
        models: Mapping[Any, Any] | None = None,
        epsilon_dict: Mapping[Any, Any] | None = None,
        seed: int | None = None,
    ) -> tuple[Any, Any]:
        """Has every worker run one episode, and waits for them.

        With rejoin on, it goes on without the episodes of workers that are lost, and asks again if all of them are.

        Args:
            mode: What the workers do, as for `SimpleActor.roll_out`. `EXIT` stops them and closes the proxy.
            models: Models for the workers to load first, by agent id.
            epsilon_dict: Exploration parameters for the workers to set first.
            seed: The seed of the first worker. Worker i gets `seed + i`.

        Returns:
            The performance by worker name, and the experience. The experience is joined by agent in `TRAIN`, and is
            otherwise None. With `EXIT`, both are None.

        Raises:
            RolloutError: An episode raised an exception in a worker.
            PeerLostError: A worker is lost, and rejoin is off.
            MinimalPeersError: There have been too few workers for too long.
        """
        mode = RolloutMode(mode)
        if mode is RolloutMode.EXIT:
            self._stop_workers()
            return None, None
        seed = None if seed is None else whole_number("seed", seed)
        request = {PayloadKey.RolloutMode: mode, PayloadKey.MODEL: models, PayloadKey.EPSILON: epsilon_dict}
        self.seeds_used = 0
        while not (replies := self._request_rollouts(request, seed)):
            # All workers were lost. This waits a moment, and raises once the rejoin policy has given up on them.
            self.proxy.poll(_RETRY_SECONDS)
        results = {reply.source: reply.payload for reply in replies}
        if failures := {worker: result[TRACEBACK] for worker, result in results.items() if TRACEBACK in result}:
            raise RolloutError(failures)
        performance = {worker: result[PayloadKey.PERFORMANCE] for worker, result in results.items()}
        if mode is not RolloutMode.TRAIN:
            return performance, None
        return performance, self._collect({worker: result[PayloadKey.EXPERIENCE] for worker, result in results.items()})

    def _request_rollouts(self, request: dict[PayloadKey, Any], seed: int | None) -> Replies:
        # A worker that died since the last call is asked too, so that the rejoin policy applies to it as well.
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

    def _stop_workers(self) -> None:
        me, request = self.proxy.component_name, {PayloadKey.RolloutMode: RolloutMode.EXIT}
        for worker in self.proxy.get_peers(WORKER):
            message = SessionMessage(MessageType.ROLLOUT, me, worker, request, SessionType.NOTIFICATION)
            with suppress(PeerLostError, ClosedError):
                # Unlike isend, this does not wait for the minimal peers, who would come only to be stopped.
                self.proxy.forward(message, worker)
        self.proxy.close()
