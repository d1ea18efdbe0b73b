"""The blocking side of a proxy: it encodes and sends messages, waits, and turns what arrives into results."""

import logging
import time
from collections import deque
from collections.abc import Sequence

from rollcast.messaging import wire
from rollcast.messaging.codec import Packer
from rollcast.messaging.errors import CodecError, PeerLostError
from rollcast.messaging.io_loop import IoLoop
from rollcast.messaging.message import Message, Replies
from rollcast.messaging.pending import Incoming, Outgoing, Request
from rollcast.messaging.settings import RejoinPolicy


def deadline_in(*timeouts: float | None) -> float | None:
    """Returns the `time.monotonic` deadline for the first timeout that is not None, or None if all are.

    A timeout of -1 means no limit.
    """
    for timeout in timeouts:
        if timeout is not None:
            return None if timeout == -1 else time.monotonic() + timeout
    return None


class Messenger:
    """Carries out a program's sends and receives on the caller's thread."""

    def __init__(self, loop: IoLoop, policy: RejoinPolicy, log: logging.Logger, *, allow_pickle: bool) -> None:
        self._loop, self._policy, self._log, self._allow_pickle = loop, policy, log, allow_pickle
        self._table, self._engine, self._me = loop.table, loop.engine, loop.me

    def await_minimal_peers(self, deadline: float | None) -> None:
        """Blocks until every type has its minimal number of peers."""

        def enough() -> bool | None:
            self._loop.check_minimal_peers()
            return None if self._table.shortfall else True

        if self._table.shortfall and not self._loop.wait(enough, deadline):
            raise TimeoutError(f"timed out waiting for peers: {self._table.shortfall}")

    def post(self, messages: Sequence[Message], *, awaited: bool, route: wire.Route | None = None) -> list[Request]:
        """Sends all the messages, or none of them if there is an error."""
        packer, batch = Packer(allow_pickle=self._allow_pickle), []
        for message in messages:
            outgoing = self._encode_message(message, packer)
            outgoing.data.route = route
            batch.append((message.destination, outgoing))
        with self._loop.lock:
            self._loop.check()
            absent, requests = [], []
            for name, _ in batch:
                if not isinstance(name, str) or name == self._me.name:
                    raise ValueError(f"a message's destination is the name of another peer, not {name!r}")
                if not self._policy.enabled and not self._table.peer(name).live:
                    absent.append(name)
            if absent:
                raise self._lost(absent)
            for name, outgoing in batch:
                requests.append(self._engine.post(name, outgoing, awaited=awaited))
            return requests

    def answer(self, route: wire.Route, reply: Message, *, ack: bool) -> None:
        """Sends a reply to the process that made the request."""
        outgoing = self._encode_message(reply, Packer(allow_pickle=self._allow_pickle))
        outgoing.data.ack = ack
        with self._loop.lock:
            self._loop.check()
            self._engine.answer(route, outgoing)

    def collect(self, requests: list[Request], deadline: float | None, *, retryable: bool) -> Replies:
        """Waits for the replies to these requests, and returns them in the same order.

        If it raises, `retryable` requests stay open. Otherwise they are closed, and their late replies are dropped.
        """
        replies, complete = Replies(), False
        try:
            self._await_replies(requests, deadline)
            complete = True
        finally:
            with self._loop.lock:
                if complete or not retryable:
                    for request in requests:
                        self._engine.finish(request)
                else:
                    self._engine.tracker.unclaim(requests)
        for request in requests:
            if request.reply:
                replies.append(self._decode_message(request.reply))
            else:
                replies.missing.append(request.holder.name)
        return replies

    def next_message(self, deadline: float | None, changes: int | None = None) -> Message | None:
        """Returns the next message, or None at the deadline or once the table's count differs from `changes`."""

        def arrived() -> Incoming | bool | None:
            if incoming := self._engine.take():
                return incoming
            if self._engine.crashed and (names := self._engine.needed_crashed_peers()):
                raise PeerLostError(names)
            self._loop.check_minimal_peers()
            return False if changes is not None and changes != self._table.changes else None

        while isinstance(incoming := self._loop.wait(arrived, deadline), Incoming):
            try:
                return self._decode_message(incoming)
            except CodecError as error:
                self._refuse(incoming, str(error))
        return None

    def _await_replies(self, requests: list[Request], deadline: float | None) -> None:
        pending, swept_at = deque(requests), -1.0

        def settled() -> bool | None:
            nonlocal pending, swept_at
            while pending and pending[0].reply:
                pending.popleft()
            # A scatter may have thousands of requests, so the whole list is checked once a tick, not per reply.
            if pending and swept_at != self._table.now:
                swept_at, pending = self._table.now, deque(self._still_awaited(pending))
            return None if pending else True

        if not self._loop.wait(settled, deadline):
            names = dict.fromkeys(request.holder.name for request in pending if not request.reply)
            raise TimeoutError(f"timed out waiting for a reply from {', '.join(names)}")

    def _still_awaited(self, requests: Sequence[Request]) -> list[Request]:
        self._loop.check_minimal_peers()
        awaited: list[Request] = []
        lost: list[Request] = []
        for request in requests:
            if request.refusal:
                raise CodecError(request.refusal)
            if not request.reply:
                (lost if self._engine.lost(request) else awaited).append(request)
        if lost and not self._policy.enabled:
            raise self._lost([request.holder.name for request in lost])
        for request in lost:
            request.dropped = True
        return awaited

    def _lost(self, names: list[str]) -> PeerLostError:
        for name in names:
            self._engine.crashed.pop(name, None)
        return PeerLostError(dict.fromkeys(names))

    def _too_large(self, size: int) -> CodecError:
        return CodecError(f"a message of {size:,} bytes is above maxMessageBytes ({self._policy.max_message_bytes:,})")

    def _encode_message(self, message: Message, packer: Packer) -> Outgoing:
        data, frames = wire.encode_message(message, self._me.instance, packer)
        size = len(data.body) + sum(map(len, frames)) if frames else len(data.body)
        if size > self._policy.max_message_bytes:
            raise self._too_large(size)
        return Outgoing(data, frames, size)

    def _decode_message(self, incoming: Incoming) -> Message:
        data, sender = incoming.data, incoming.sender
        if incoming.size > self._policy.max_message_bytes:
            raise self._too_large(incoming.size)
        message = wire.decode_message(
            data, incoming.frames, sender.name, self._me.name, allow_pickle=self._allow_pickle
        )
        message.route = _route(incoming)
        return message

    def _refuse(self, incoming: Incoming, cause: str) -> None:
        self._log.error("dropped a message from %s: %s", incoming.sender.name, cause)
        with self._loop.lock:
            oversized = incoming.size > self._policy.max_message_bytes
            self._engine.traffic.dropped["oversized" if oversized else "malformed"] += 1
            if route := _route(incoming):
                self._engine.members.send_control(route.origin, wire.Refused(self._me.instance, route.key, cause))


def _route(incoming: Incoming) -> wire.Route | None:
    """Returns where a reply to this message goes, or None if the message is itself a reply."""
    data = incoming.data
    return None if data.answers else data.route or wire.Route(incoming.sender, data.key)
