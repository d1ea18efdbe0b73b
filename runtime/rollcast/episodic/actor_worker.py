"""Serves an actor to a learner in another process."""

import logging
import traceback
from collections.abc import Mapping
from typing import Any

from rollcast.episodic.connect import PROXY, WORKER, join
from rollcast.episodic.introspection import method
from rollcast.episodic.protocol import TRACEBACK, Actor, MessageType, PayloadKey, RolloutMode, checked_outcome
from rollcast.messaging.message import Message

_log = logging.getLogger("rollcast.episodic")


class ActorWorker:
    """`proxy_params` are Proxy's arguments; a job needs none. It blocks until the ActorProxy is connected."""

    def __init__(self, local_actor: Actor, proxy_params: Mapping[str, Any] | None = None) -> None:
        self._roll_out = method(local_actor, "local_actor", "roll_out")
        self.proxy = join(proxy_params, kind=WORKER, peer=PROXY)

    def launch(self) -> None:
        """Serves until EXIT. It keeps nothing between requests, so a restarted learner is as good as the first."""
        with self.proxy:
            for message in self.proxy.receive():
                if message.tag is not MessageType.ROLLOUT:
                    _log.warning("ignored %r, which is no MessageType.ROLLOUT", message)
                elif _says_exit(message.payload):
                    return
                else:
                    self._serve(message)

    def _serve(self, message: Message) -> None:
        request = message.payload
        try:
            mode = RolloutMode(request[PayloadKey.RolloutMode])
            outcome = self._roll_out(
                mode,
                models=request.get(PayloadKey.MODEL),
                epsilon_dict=request.get(PayloadKey.EPSILON),
                seed=request.get(PayloadKey.SEED),
            )
            performance, experience = checked_outcome(outcome)
            reply = {PayloadKey.PERFORMANCE: performance, PayloadKey.EXPERIENCE: experience}
            # Inside the try, because a result that cannot be sent must reach the learner as an error too.
            self.proxy.reply(message, MessageType.UPDATE, reply)
        except Exception:
            text = traceback.format_exc().encode(errors="backslashreplace").decode()
            self.proxy.reply(message, MessageType.UPDATE, {TRACEBACK: text})
            _log.exception("roll_out failed")


def _says_exit(request: Any) -> bool:
    return isinstance(request, dict) and request.get(PayloadKey.RolloutMode) is RolloutMode.EXIT
