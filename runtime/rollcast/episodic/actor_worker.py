"""`ActorWorker`, which runs an actor for a learner in another process."""

import logging
import traceback
from collections.abc import Mapping
from typing import Any

from rollcast.episodic.connect import PROXY, WORKER, connect
from rollcast.episodic.introspection import require_method
from rollcast.episodic.protocol import TRACEBACK, Actor, MessageType, PayloadKey, RolloutMode, checked_result
from rollcast.messaging.message import Message, SessionMessage, SessionType

_log = logging.getLogger("rollcast.episodic")


class ActorWorker:
    """Runs episodes with a local actor whenever an `ActorProxy` asks. The constructor blocks until that is connected.

    Args:
        local_actor: The actor that runs the episodes, such as a `SimpleActor`.
        proxy_params: The arguments for `Proxy`. In a job, none are needed.
    """

    def __init__(self, local_actor: Actor, proxy_params: Mapping[str, Any] | None = None) -> None:
        self._roll_out = require_method(local_actor, "local_actor", "roll_out")
        self.proxy = connect(proxy_params, kind=WORKER, peer=PROXY)
        """The `Proxy` that connects this worker to the learner."""

    def launch(self) -> None:
        """Serves requests until one has the mode `EXIT`, and then closes the proxy.

        An exception in an episode is sent to the learner, where it raises `RolloutError`, and the worker goes on. The
        worker keeps nothing between requests, so it can serve a restarted learner too.
        """
        with self.proxy:
            for message in self.proxy.receive():
                if message.tag is not MessageType.ROLLOUT:
                    _log.warning("ignored %r, which is no MessageType.ROLLOUT", message)
                elif _says_exit(message.payload):
                    if isinstance(message, SessionMessage) and message.session_type is SessionType.TASK:
                        self.proxy.reply(message)  # Its sender waits for an answer.
                    return
                else:
                    self._serve(message)

    def _serve(self, message: Message) -> None:
        request = message.payload
        try:
            mode = RolloutMode(request[PayloadKey.RolloutMode])
            result = self._roll_out(
                mode,
                models=request.get(PayloadKey.MODEL),
                epsilon_dict=request.get(PayloadKey.EPSILON),
                seed=request.get(PayloadKey.SEED),
            )
            performance, experience = checked_result(result)
            reply = {PayloadKey.PERFORMANCE: performance, PayloadKey.EXPERIENCE: experience}
            # This is inside the try, because a result that cannot be sent must reach the learner as an error too.
            self.proxy.reply(message, MessageType.UPDATE, reply)
        except Exception:
            text = traceback.format_exc().encode(errors="backslashreplace").decode()
            self.proxy.reply(message, MessageType.UPDATE, {TRACEBACK: text})
            _log.exception("roll_out failed")


def _says_exit(request: Any) -> bool:
    return isinstance(request, dict) and request.get(PayloadKey.RolloutMode) is RolloutMode.EXIT
