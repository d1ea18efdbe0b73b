"""The bookkeeping of messages: what waits to go out, what waits for a reply, and what waits to be read."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence

from msgspec import Struct

from rollcast.messaging.codec import Buffer
from rollcast.messaging.peers import Peer
from rollcast.messaging.wire import Data, Member

# Nobody says whether a reply to `isend` will ever be asked for, so what is kept for one has limits.
MAX_OPEN_REQUESTS = 100_000
MAX_KEPT_BYTES = 256 * 1024 * 1024


class Incoming(Struct, eq=False):
    """A message that has arrived, still encoded."""

    data: Data
    frames: Sequence[Buffer]
    sender: Member
    size: int


class Outgoing(Struct, eq=False):
    """A message on its way out."""

    data: Data
    frames: Sequence[Buffer]
    size: int


class Request(Struct, eq=False):
    """A message that may get a reply."""

    key: int
    session_id: str
    destination: Peer
    holder: Peer
    """Who owes the reply: the destination, unless it forwarded the request."""
    awaited: bool
    epoch: int | None = None
    """The holder's epoch when it was sent. None while it is in the cache."""
    instance: str = ""
    """The process that it was sent to."""
    dropped: bool = False
    reply: Incoming | None = None
    refusal: str | None = None


class Cache:
    """One peer's messages that its program has not taken, oldest first."""

    def __init__(self) -> None:
        self.unconfirmed: dict[int, Outgoing] = {}
        self.waiting: deque[Outgoing] = deque()

    def take_back(self) -> None:
        """The connection is gone, and what was in flight may not have arrived."""
        self.waiting.extendleft(reversed(self.unconfirmed.values()))
        self.unconfirmed.clear()

    def trim(self, length: int) -> list[Outgoing]:
        """Removes and returns the oldest, leaving at most `length`."""
        return [self.waiting.popleft() for _ in range(len(self.waiting) - length)]

    def withdraw(self, key: int) -> None:
        self.waiting = deque(outgoing for outgoing in self.waiting if outgoing.data.key != key)


class RequestTracker:
    """Pairs replies with requests, so that each request gets exactly one."""

    def __init__(self) -> None:
        self.requests: OrderedDict[int, Request] = OrderedDict()
        self._sessions: dict[str, dict[int, Request]] = {}
        self._unread: OrderedDict[Incoming, None] = OrderedDict()
        self._kept: OrderedDict[int, Outgoing] = OrderedDict()
        self._kept_bytes = 0
        self._forgotten = 0

    def open(self, request: Request, outgoing: Outgoing | None) -> None:
        """`outgoing` is kept, so that the request can be sent again."""
        self.requests[request.key] = request
        self._sessions.setdefault(request.session_id, {})[request.key] = request
        if outgoing:
            self._kept[request.key] = outgoing
            self._kept_bytes += outgoing.size
        if not request.awaited:
            self._make_room()

    def close(self, request: Request) -> None:
        if self.requests.pop(request.key, None):
            session = self._sessions[request.session_id]
            del session[request.key]
            if not session:
                del self._sessions[request.session_id]
            if self._kept:
                self._release(request.key)

    def kept(self, request: Request) -> Outgoing | None:
        return self._kept.get(request.key)

    def claim(self, session_ids: Iterable[str]) -> list[Request]:
        """The open requests of these sessions. Their replies no longer go to `next_unread`."""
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
        for request in requests:
            request.awaited = False
            if request.reply:
                self._unread[request.reply] = None

    def deliver(self, incoming: Incoming) -> bool:
        """False for a reply that comes too late, or a second time."""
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
