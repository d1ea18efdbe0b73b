"""The protocol: what a proxy does about each packet, each connection event and the passing of time.

Nothing here blocks or has a thread. The `IoLoop` calls it with one lock held.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from rollcast.messaging import wire
from rollcast.messaging.codec import Buffer
from rollcast.messaging.membership import Membership
from rollcast.messaging.message import SessionType
from rollcast.messaging.peers import Peer, PeerTable
from rollcast.messaging.pending import Cache, Incoming, Outgoing, Request, RequestTracker
from rollcast.messaging.settings import RejoinPolicy
from rollcast.messaging.transport import Link
from rollcast.messaging.wire import Data, Member

# A reply and the loss of its sender are seen on different connections, so the reply gets this long to catch up.
GRACE_SECONDS = 0.25
_LEGACY_PACKETS = (wire.LegacyHello, wire.LegacySuperseded)


@dataclass
class Traffic:
    """Counts of messages and bytes by direction, and of dropped messages by reason."""

    # These are not Counters, because adding to one takes several times as long.
    messages: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    bytes: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    dropped: Counter[str] = field(default_factory=Counter)


class ProtocolEngine:
    """Sends, caches, resends and drops a proxy's messages, and dispatches the packets that arrive."""

    def __init__(
        self,
        me: Member,
        table: PeerTable,
        policy: RejoinPolicy,
        dial: Callable[[str, str, str], Link],
        log: logging.Logger,
    ) -> None:
        self.tracker = RequestTracker()
        self.traffic = Traffic()
        self.superseded = False
        """Whether a later process has taken this proxy's name."""
        self.crashed: dict[str, Peer] = {}
        """With rejoin off, the peers that were lost without a goodbye and are not yet reported to the program."""
        self.members = Membership(me, table, dial, log, on_connect=self._flush, on_loss=self._requeue)
        self._me, self._table, self._policy, self._log = me, table, policy, log
        self._grace = min(GRACE_SECONDS, policy.lifetime / 5)
        self._caches: defaultdict[Peer, Cache] = defaultdict(Cache)
        self._highest_key: dict[Peer, tuple[str, int]] = {}
        self._key = 0
        self._unconfirmed: tuple[Member, int] | None = None

    @property
    def cached(self) -> int:
        """The number of messages that wait for absent peers."""
        return sum(len(cache.waiting) for cache in self._caches.values())

    def post(self, name: str, outgoing: Outgoing, *, awaited: bool) -> Request:
        """Sends a message if its destination is live, and otherwise caches or drops it."""
        peer, data, caching = self._table.peer(name), outgoing.data, self._policy.cache_length > 0
        self._key = data.key = self._key + 1
        # No caller would resend a message that is not awaited, so it is kept until the peer confirms it.
        data.wants_receipt = caching and not awaited
        request = Request(data.key, data.session_id, peer, peer, awaited)
        if data.route is None:
            self.tracker.open(request, outgoing if caching else None)
        self._dispatch(peer, outgoing)
        if data.route and peer.member and data.route.origin != self._me:
            self.members.send_control(data.route.origin, wire.Moved(self._me.instance, data.route.key, peer.member))
        return request

    def answer(self, route: wire.Route, outgoing: Outgoing) -> None:
        """Sends a reply. It is meant for the process that asked, so it is never cached for a replacement."""
        outgoing.data.answers = route.key
        if route.origin.instance == self._me.instance:
            self.tracker.deliver(Incoming(outgoing.data, list(map(bytes, outgoing.frames)), self._me, outgoing.size))
        elif link := self.members.connect(route.origin):
            self._write(link, outgoing)
        else:
            self.traffic.dropped["absent"] += 1

    def lost(self, request: Request) -> bool:
        """Returns whether a request will never be answered. If a replacement may answer, it is sent again."""
        holder = request.holder
        if request.dropped:
            return True
        if request.epoch is None or (request.epoch == holder.epoch and not holder.given_up):
            return False
        if self._table.now - holder.absent_since < self._grace:
            return False
        outgoing = self.tracker.kept(request)
        if outgoing is None:
            return True
        self._caches[request.destination].unconfirmed.pop(request.key, None)
        outgoing.data.wants_receipt = False
        request.holder, request.instance = request.destination, ""
        self._dispatch(request.destination, outgoing)
        return request.dropped

    def finish(self, request: Request) -> None:
        """Ends a request that nobody waits for any more. It leaves the cache, and a late reply is dropped."""
        self.tracker.close(request)
        if request.epoch is None and request.destination in self._caches:
            self._caches[request.destination].withdraw(request.key)

    def take(self) -> Incoming | None:
        """Returns the next message for the program, and confirms the previous one as handled."""
        self.confirm()
        incoming = self.tracker.next_unread()
        if incoming and incoming.data.wants_receipt:
            self._unconfirmed = incoming.sender, incoming.data.key
            # A task is confirmed only later, so that a replacement gets it if this process dies handling it.
            if not (incoming.data.session and incoming.data.session[0] is SessionType.TASK):
                self.confirm()
        return incoming

    def confirm(self) -> None:
        """Sends the receipt for the message that the program has been handling, if its sender wants one."""
        if self._unconfirmed:
            (sender, key), self._unconfirmed = self._unconfirmed, None
            self.members.send_control(sender, wire.Receipt(self._me.instance, key))

    def needed_crashed_peers(self) -> list[str]:
        """Returns the crashed peers that owed a reply or were needed for the minimum. Each is reported once."""
        owing = {r.holder for r in self.tracker.requests.values() if not r.reply} if self.crashed else set()
        names = []
        for name, peer in list(self.crashed.items()):
            if self._table.now - peer.absent_since >= self._grace:
                del self.crashed[name]
                if not peer.live and not peer.left and (peer in owing or self._table.shortfall):
                    names.append(name)
        return names

    def handle(self, frames: Sequence[Buffer]) -> None:
        """Handles the frames of one ZeroMQ message."""
        packet = wire.decode(frames[0])
        peer = self._table.by_instance.get(packet.sender) if packet else None
        if isinstance(packet, Data) and peer and peer.member:
            self._accept(peer, peer.member, packet, frames)
        elif isinstance(packet, wire.Receipt):
            if peer:
                self._caches[peer].unconfirmed.pop(packet.key, None)
        elif packet is None:
            self.traffic.dropped["malformed"] += 1
        elif isinstance(packet, wire.Hello):
            self.members.on_hello(packet)
        elif isinstance(packet, _LEGACY_PACKETS):
            self.members.on_legacy_packet(packet)
        elif isinstance(packet, wire.Superseded):
            self.superseded |= packet.instance == self._me.instance
        elif isinstance(packet, Data) or peer is None or peer.member is None:
            self.traffic.dropped["superseded"] += isinstance(packet, Data)
        elif isinstance(packet, wire.Bye):
            self.members.on_bye(peer)
        elif request := self.tracker.requests.get(packet.key):
            if isinstance(packet, wire.Refused):
                request.refusal = f"{peer.name} could not decode the message: {packet.cause}"
            elif isinstance(packet, wire.Undelivered):
                self._give_up(request, packet.holder)
            elif packet.holder != self._me:
                self.members.connect(packet.holder)
                request.holder = self._table.peer(packet.holder.name)
                request.epoch = request.holder.epoch

    def tick(self) -> None:
        """Gives up on peers that have been absent for too long, and reconnects to the others."""
        for peer in self._table.peers.values():
            if not peer.live and not peer.given_up and self._table.should_give_up(peer):
                self.members.give_up(peer)
                self._drop(peer, self._caches[peer].trim(0), "absent", f"{peer.name} is not expected back")
        self.members.tick()

    def _accept(self, peer: Peer, sender: Member, data: Data, frames: Sequence[Buffer]) -> None:
        self.traffic.messages["received"] += 1
        head, rest = len(frames[0]), sum(map(len, frames[1:])) if len(frames) > 1 else 0
        self.traffic.bytes["received"] += head + rest
        if data.wants_receipt:
            instance, highest = self._highest_key.get(peer, ("", 0))
            if instance == sender.instance and data.key <= highest:
                self.members.send_control(sender, wire.Receipt(self._me.instance, data.key))
                return
            self._highest_key[peer] = (sender.instance, data.key)
        if data.answers and not data.ack and peer in self._caches:
            self._caches[peer].unconfirmed.pop(data.answers, None)
        if not self.tracker.deliver(Incoming(data, frames[1:], sender, len(data.body) + rest)) and not data.ack:
            self._count_drop("late", f"a reply from {peer.name} came too late, or was the second")

    def _dispatch(self, peer: Peer, outgoing: Outgoing) -> None:
        request = self.tracker.requests.get(outgoing.data.key)
        if peer.live and peer.member:
            self._write(self.members.link_of(peer), outgoing)
            if outgoing.data.wants_receipt:
                self._caches[peer].unconfirmed[outgoing.data.key] = outgoing
            if request:
                # The same process drops a second copy, and its reply to the first may be what was lost.
                repeat = request.instance == peer.member.instance
                request.holder, request.instance = peer, peer.member.instance
                request.epoch = peer.epoch - repeat
        elif self._policy.cache_length and not peer.given_up:
            self._caches[peer].waiting.append(outgoing)
            if request:
                request.epoch = None
            self._trim(peer)
        else:
            self._drop(peer, [outgoing], "absent", f"{peer.name} is not connected")

    def _write(self, link: Link, outgoing: Outgoing) -> None:
        link.send(wire.encode(outgoing.data), outgoing.frames)
        self.traffic.messages["sent"] += 1
        self.traffic.bytes["sent"] += outgoing.size

    def _flush(self, peer: Peer) -> None:
        if peer in self._caches:
            for outgoing in self._caches[peer].trim(0):
                self._dispatch(peer, outgoing)

    def _requeue(self, peer: Peer) -> None:
        if not self._policy.enabled and not peer.left:
            self.crashed[peer.name] = peer
        cache = self._caches[peer]
        for key in cache.unconfirmed:
            if request := self.tracker.requests.get(key):
                request.epoch = None
        cache.requeue()
        self._trim(peer)

    def _trim(self, peer: Peer) -> None:
        length = self._policy.cache_length
        self._drop(peer, self._caches[peer].trim(length), "overflow", f"the cache for {peer.name} is full, at {length}")

    def _drop(self, peer: Peer, batch: Iterable[Outgoing], reason: str, cause: str) -> None:
        for outgoing in batch:
            route = outgoing.data.route or wire.Route(self._me, outgoing.data.key)
            if route.origin != self._me:
                self.members.send_control(route.origin, wire.Undelivered(self._me.instance, route.key, peer.name))
            elif request := self.tracker.requests.get(route.key):
                self._give_up(request, peer.name)
            self._count_drop(reason, cause)

    def _give_up(self, request: Request, holder: str) -> None:
        request.holder, request.dropped = self._table.peer(holder), True

    def _count_drop(self, reason: str, cause: str) -> None:
        count = self.traffic.dropped[reason] = self.traffic.dropped[reason] + 1
        if count <= 10 or count.bit_count() == 1:
            self._log.warning("dropped a message (%s: %d so far): %s", reason, count, cause)
