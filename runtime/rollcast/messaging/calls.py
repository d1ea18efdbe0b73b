"""What a program's calls do: send, wait, and turn what arrived into messages or errors."""

import logging
import time
from collections import deque
from collections.abc import Sequence

from rollcast.messaging import wire
from rollcast.messaging.codec import Packer
from rollcast.messaging.errors import CodecError, PeerLostError
from rollcast.messaging.mail import Delivery, Parcel, Request
from rollcast.messaging.message import Message, Replies
from rollcast.messaging.node import Node
from rollcast.messaging.settings import RejoinPolicy


def deadline_in(*timeouts: float | None) -> float | None:
    """From the first timeout that is given."""
    for timeout in timeouts:
        if timeout is not None:
            return time.monotonic() + timeout
    return None


class Calls:
    def __init__(self, node: Node, policy: RejoinPolicy, log: logging.Logger, *, allow_pickle: bool) -> None:
        self._node, self._policy, self._log, self._allow_pickle = node, policy, log, allow_pickle
        self._roster, self._exchange, self._me = node.roster, node.exchange, node.me

    def await_minimal_peers(self, deadline: float | None) -> None:
        def enough() -> bool | None:
            self._node.check_minimal_peers()
            return None if self._roster.shortfall else True

        if self._roster.shortfall and not self._node.wait(enough, deadline):
            raise TimeoutError(f"timed out waiting for peers: {self._roster.shortfall}")

    def post(self, messages: Sequence[Message], *, awaited: bool, route: wire.Route | None = None) -> list[Request]:
        """Sends all of them, or, on an error, none."""
        packer, parcels = Packer(allow_pickle=self._allow_pickle), []
        for message in messages:
            parcel = self._wrap(message, packer)
            parcel.data.route = route
            parcels.append((message.destination, parcel))
        with self._node.lock:
            self._node.check()
            absent, requests = [], []
            for name, _ in parcels:
                if not isinstance(name, str) or name == self._me.name:
                    raise ValueError(f"a message's destination is the name of another peer, not {name!r}")
                if not self._policy.enabled and not self._roster.peer(name).live:
                    absent.append(name)
            if absent:
                raise self._lost(absent)
            for name, parcel in parcels:
                requests.append(self._exchange.post(name, parcel, awaited=awaited))
            return requests

    def answer(self, route: wire.Route, reply: Message, *, ack: bool) -> None:
        parcel = self._wrap(reply, Packer(allow_pickle=self._allow_pickle))
        parcel.data.ack = ack
        with self._node.lock:
            self._node.check()
            self._exchange.answer(route, parcel)

    def collect(self, requests: list[Request], deadline: float | None, *, retryable: bool) -> Replies:
        """The replies. If it raises, `retryable` requests stay open, and the others' late replies are dropped."""
        replies, complete = Replies(), False
        try:
            self._await_replies(requests, deadline)
            complete = True
        finally:
            with self._node.lock:
                if complete or not retryable:
                    for request in requests:
                        self._exchange.finish(request)
                else:
                    self._exchange.mailbox.unclaim(requests)
        for request in requests:
            if request.reply:
                replies.append(self._open(request.reply))
            else:
                replies.missing.append(request.holder.name)
        return replies

    def next_message(self, deadline: float | None, changes: int | None = None) -> Message | None:
        """None at the deadline, or as soon as the roster's count of changes differs from `changes`."""

        def arrived() -> Delivery | bool | None:
            if delivery := self._exchange.take():
                return delivery
            if self._exchange.crashed and (names := self._exchange.stranded()):
                raise PeerLostError(names)
            self._node.check_minimal_peers()
            return False if changes is not None and changes != self._roster.changes else None

        while isinstance(delivery := self._node.wait(arrived, deadline), Delivery):
            try:
                return self._open(delivery)
            except CodecError as error:
                self._refuse(delivery, str(error))
        return None

    def _await_replies(self, requests: list[Request], deadline: float | None) -> None:
        pending, swept_at = deque(requests), -1.0

        def settled() -> bool | None:
            nonlocal pending, swept_at
            while pending and pending[0].reply:
                pending.popleft()
            # The whole list is looked at once a tick, and not for each reply: a scatter may have thousands.
            if pending and swept_at != self._roster.now:
                swept_at, pending = self._roster.now, deque(self._still_awaited(pending))
            return None if pending else True

        if not self._node.wait(settled, deadline):
            names = dict.fromkeys(request.holder.name for request in pending if not request.reply)
            raise TimeoutError(f"timed out waiting for a reply from {', '.join(names)}")

    def _still_awaited(self, requests: Sequence[Request]) -> list[Request]:
        self._node.check_minimal_peers()
        awaited: list[Request] = []
        lost: list[Request] = []
        for request in requests:
            if request.refusal:
                raise CodecError(request.refusal)
            if not request.reply:
                (lost if self._exchange.lost(request) else awaited).append(request)
        if lost and not self._policy.enabled:
            raise self._lost([request.holder.name for request in lost])
        for request in lost:
            request.dropped = True
        return awaited

    def _lost(self, names: list[str]) -> PeerLostError:
        for name in names:
            self._exchange.crashed.pop(name, None)
        return PeerLostError(dict.fromkeys(names))

    def _too_large(self, size: int) -> CodecError:
        return CodecError(f"a message of {size:,} bytes is above maxMessageBytes ({self._policy.max_message_bytes:,})")

    def _wrap(self, message: Message, packer: Packer) -> Parcel:
        data, frames = wire.seal(message, self._me.instance, packer)
        size = len(data.body) + sum(map(len, frames)) if frames else len(data.body)
        if size > self._policy.max_message_bytes:
            raise self._too_large(size)
        return Parcel(data, frames, size)

    def _open(self, delivery: Delivery) -> Message:
        data, sender = delivery.data, delivery.sender
        if delivery.size > self._policy.max_message_bytes:
            raise self._too_large(delivery.size)
        message = wire.unseal(data, delivery.frames, sender.name, self._me.name, allow_pickle=self._allow_pickle)
        message.route = _route(delivery)
        return message

    def _refuse(self, delivery: Delivery, cause: str) -> None:
        self._log.error("dropped a message from %s: %s", delivery.sender.name, cause)
        with self._node.lock:
            oversized = delivery.size > self._policy.max_message_bytes
            self._exchange.traffic.dropped["oversized" if oversized else "malformed"] += 1
            if route := _route(delivery):
                self._exchange.members.tell(route.origin, wire.Refused(self._me.instance, route.key, cause))


def _route(delivery: Delivery) -> wire.Route | None:
    """Where an answer goes. Nobody waits for an answer to a reply."""
    data = delivery.data
    return None if data.answers else data.route or wire.Route(delivery.sender, data.key)
