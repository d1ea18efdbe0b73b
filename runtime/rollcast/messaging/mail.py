"""The bookkeeping of messages: what waits to go out, what waits for a reply, and what waits to be read."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence

from msgspec import Struct

from rollcast.messaging.codec import Buffer
from rollcast.messaging.roster import Peer
from rollcast.messaging.wire import Data, Member

# Nobody says whether a reply to `isend` will ever be asked for, so what is kept for one has limits.
MAX_OPEN_REQUESTS = 100_000
MAX_KEPT_BYTES = 256 * 1024 * 1024


class Delivery(Struct, eq=False):
    """A message that has arrived, still encoded."""

    data: Data
    frames: Sequence[Buffer]
    sender: Member
    size: int


class Parcel(Struct, eq=False):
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
    reply: Delivery | None = None
    refusal: str | None = None


class Cache:
    """One peer's messages that its program has not taken, oldest first."""

    def __init__(self) -> None:
        self.unconfirmed: dict[int, Parcel] = {}
        self.waiting: deque[Parcel] = deque()

    def take_back(self) -> None:
        """The connection is gone, and what was in flight may not have arrived."""
        self.waiting.extendleft(reversed(self.unconfirmed.values()))
        self.unconfirmed.clear()

    def trim(self, length: int) -> list[Parcel]:
        """Removes and returns the oldest, leaving at most `length`."""
        return [self.waiting.popleft() for _ in range(len(self.waiting) - length)]

    def withdraw(self, key: int) -> None:
        self.waiting = deque(parcel for parcel in self.waiting if parcel.data.key != key)


class Mailbox:
    """Pairs replies with requests, so that each request gets exactly one."""

    def __init__(self) -> None:
        self.requests: OrderedDict[int, Request] = OrderedDict()
        self._sessions: dict[str, dict[int, Request]] = {}
        self._unread: OrderedDict[Delivery, None] = OrderedDict()
        self._kept: OrderedDict[int, Parcel] = OrderedDict()
        self._kept_bytes = 0
        self._forgotten = 0

    def open(self, request: Request, parcel: Parcel | None) -> None:
        """`parcel` is kept, so that the request can be sent again."""
        self.requests[request.key] = request
        self._sessions.setdefault(request.session_id, {})[request.key] = request
        if parcel:
            self._kept[request.key] = parcel
            self._kept_bytes += parcel.size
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

    def kept(self, request: Request) -> Parcel | None:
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

    def deliver(self, delivery: Delivery) -> bool:
        """False for a reply that comes too late, or a second time."""
        key = delivery.data.answers
        request = self.requests.get(key)
        if key > self._forgotten and (request is None or request.reply):
            return False
        if request and not delivery.data.ack:
            request.reply = delivery
            if self._kept:
                self._release(key)
        if request is None or not request.awaited:
            self._unread[delivery] = None
        return True

    def next_unread(self) -> Delivery | None:
        if not self._unread:
            return None
        delivery, _ = self._unread.popitem(last=False)
        request = self.requests.get(delivery.data.answers)
        if request and request.reply is delivery:
            self.close(request)
        return delivery

    def _release(self, key: int) -> None:
        if parcel := self._kept.pop(key, None):
            self._kept_bytes -= parcel.size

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
