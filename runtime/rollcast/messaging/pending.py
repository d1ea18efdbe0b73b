"""The records of messages that wait to be sent, wait for a reply, or wait to be read."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence

from msgspec import Struct

from rollcast.messaging.codec import Buffer
from rollcast.messaging.peers import Peer
from rollcast.messaging.wire import Data, Member

# A program may never ask for the reply to an `isend`, so there are limits on what is kept for such requests.
MAX_OPEN_REQUESTS = 100_000
MAX_KEPT_BYTES = 256 * 1024 * 1024


class Incoming(Struct, eq=False):
    """A message that has arrived and is still encoded."""

    data: Data
    frames: Sequence[Buffer]
    sender: Member
    size: int


class Outgoing(Struct, eq=False):
    """An encoded message that is ready to be sent."""

    data: Data
    frames: Sequence[Buffer]
    size: int


class Request(Struct, eq=False):
    """The record of a sent message that may get a reply."""

    key: int
    session_id: str
    destination: Peer
    holder: Peer
    """The peer that owes the reply. It is the destination, unless that peer forwarded the request."""
    awaited: bool
    """Whether a call is waiting for the reply. If none is, the reply goes to `Proxy.receive`."""
    epoch: int | None = None
    """The holder's epoch when the request was sent, or None while the request is in the cache."""
    instance: str = ""
    """The instance id of the process that the request was sent to."""
    dropped: bool = False
    reply: Incoming | None = None
    refusal: str | None = None
    """The reason why the holder could not decode the request, if it could not."""


class Cache:
    """The messages for one peer that its program has not yet read, oldest first."""

    def __init__(self) -> None:
        self.unconfirmed: dict[int, Outgoing] = {}
        """The messages that were sent and have no receipt yet, by key."""
        self.waiting: deque[Outgoing] = deque()
        """The messages to send when the peer connects."""

    def requeue(self) -> None:
        """Puts the unconfirmed messages back in the queue, because their connection was lost."""
        self.waiting.extendleft(reversed(self.unconfirmed.values()))
        self.unconfirmed.clear()

    def trim(self, length: int) -> list[Outgoing]:
        """Removes and returns the oldest waiting messages, until at most `length` remain."""
        return [self.waiting.popleft() for _ in range(len(self.waiting) - length)]

    def withdraw(self, key: int) -> None:
        """Removes one waiting message."""
        self.waiting = deque(outgoing for outgoing in self.waiting if outgoing.data.key != key)


class RequestTracker:
    """Pairs replies with requests, so that each request gets exactly one reply, and queues unread messages."""

    def __init__(self) -> None:
        self.requests: OrderedDict[int, Request] = OrderedDict()
        self._sessions: dict[str, dict[int, Request]] = {}
        self._unread: OrderedDict[Incoming, None] = OrderedDict()
        self._kept: OrderedDict[int, Outgoing] = OrderedDict()
        self._kept_bytes = 0
        self._forgotten = 0

    def open(self, request: Request, outgoing: Outgoing | None) -> None:
        """Starts to track a request. If `outgoing` is given, it is kept so that it can be sent again."""
        self.requests[request.key] = request
        self._sessions.setdefault(request.session_id, {})[request.key] = request
        if outgoing:
            self._kept[request.key] = outgoing
            self._kept_bytes += outgoing.size
        if not request.awaited:
            self._make_room()

    def close(self, request: Request) -> None:
        """Forgets a request."""
        if self.requests.pop(request.key, None):
            session = self._sessions[request.session_id]
            del session[request.key]
            if not session:
                del self._sessions[request.session_id]
            if self._kept:
                self._release(request.key)

    def kept(self, request: Request) -> Outgoing | None:
        """Returns the message that was kept for sending a request again, if there is one."""
        return self._kept.get(request.key)

    def claim(self, session_ids: Iterable[str]) -> list[Request]:
        """Returns the open requests of these sessions. Their replies no longer go to `next_unread`."""
        requests: list[Request] = []
        for session_id in dict.fromkeys(session_ids):
            if session_id not in self._sessions:
                raise ValueError(f"session {session_id!r} has no open request: its replies have been read already")
            requests.extend(self._sessions[session_id].values())
        for request in requests:
            request.awaited = True
            if request.reply:
                self._unread.pop(request.reply, None)
        return requests

    def unclaim(self, requests: Iterable[Request]) -> None:
        """Undoes `claim`, after a wait that did not finish."""
        for request in requests:
            request.awaited = False
            if request.reply:
                self._unread[request.reply] = None

    def deliver(self, incoming: Incoming) -> bool:
        """Files a message that has arrived. Returns False for a reply that is late or a duplicate."""
        key = incoming.data.answers
        request = self.requests.get(key)
        if key > self._forgotten and (request is None or request.reply):
            return False
        if request and not incoming.data.ack:
            request.reply = incoming
            if self._kept:
                self._release(key)
        if request is None or not request.awaited:
            self._unread[incoming] = None
        return True

    def next_unread(self) -> Incoming | None:
        """Removes and returns the oldest message that no call is waiting for, if there is one."""
        if not self._unread:
            return None
        incoming, _ = self._unread.popitem(last=False)
        request = self.requests.get(incoming.data.answers)
        if request and request.reply is incoming:
            self.close(request)
        return incoming

    def _release(self, key: int) -> None:
        if outgoing := self._kept.pop(key, None):
            self._kept_bytes -= outgoing.size

    def _make_room(self) -> None:
        if len(self.requests) > MAX_OPEN_REQUESTS:
            oldest = next(request for request in self.requests.values() if not request.awaited)
            self._forgotten = oldest.key
            self.close(oldest)
        while self._kept_bytes > MAX_KEPT_BYTES:
            key = next((key for key in self._kept if not self.requests[key].awaited), None)
            if key is None:
                break
            self._release(key)
