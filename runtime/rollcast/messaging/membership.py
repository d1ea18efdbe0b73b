"""Keeps a connection to every member, and the roster true to what those connections say.

A peer is live from its hello until our connection to it closes. Whoever hears a hello dials back, so two members
meet as soon as either finds the other in the registry.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable

from rollcast.messaging import wire
from rollcast.messaging.peers import Peer, PeerTable
from rollcast.messaging.transport import Link
from rollcast.messaging.wire import Member

MAX_REDIAL_SECONDS = 1.0
_NOTICE_SECONDS = 0.5


class Membership:
    def __init__(
        self,
        me: Member,
        table: PeerTable,
        dial: Callable[[str, str, str], Link],
        log: logging.Logger,
        *,
        on_arrival: Callable[[Peer], None],
        on_loss: Callable[[Peer], None],
    ) -> None:
        self.stale: list[Member] = []
        """Entries to remove from the registry. That is harmless to a living member, which lists itself again."""
        self._me, self._table, self._dial, self._log = me, table, dial, log
        self._on_arrival, self._on_loss = on_arrival, on_loss
        self._links: dict[Peer, Link] = {}
        self._dials: Counter[Peer] = Counter()
        self._redial_at: dict[Peer, float] = {}

    def link_of(self, peer: Peer) -> Link:
        """A live peer always has one."""
        return self._links[peer]

    def reach(self, member: Member) -> Link | None:
        """A link to this very process, which may still be connecting. None if it has left or been replaced."""
        peer = self._table.by_instance.get(member.instance)
        if peer is None:
            if self._table.outranked(member):
                return None
            peer = self._table.peer(member.name)
            self._dismiss(peer)
            self._table.adopt(peer, member)
        if peer.left:
            return None
        if peer not in self._links:
            self._redial_at.pop(peer, None)
            self._dials[peer] += 1
            link = self._links[peer] = self._dial(member.name, member.address, member.instance)
            link.send(wire.encode(wire.Hello(self._me.instance, self._me, self._dials[peer])))
        return self._links[peer]

    def tell(self, member: Member, packet: wire.Packet) -> None:
        if link := self.reach(member):
            link.send(wire.encode(packet))

    def listed(self, members: Iterable[Member]) -> None:
        for member in members:
            if member.name != self._me.name:
                self.reach(member)

    def greeted(self, hello: wire.Hello) -> None:
        member = hello.member
        if self._table.outranked(member):
            self._say_superseded(self._dial(member.name, member.address, member.instance), member)
        elif self.reach(member):
            peer = self._table.peers[member.name]
            if peer.live and hello.dial > peer.greeting:
                self._lose(peer, "connected again")
            self._table.greet(peer, max(hello.dial, peer.greeting))
            self._arrive(peer)

    def departed(self, peer: Peer) -> None:
        peer.left = True
        self._hang_up(peer, "left")

    def link_changed(self, link: Link, *, up: bool) -> None:
        peer = self._table.peers[link.name]
        if self._links.get(peer) is not link or peer.member is None:
            return
        if up:
            if peer.greeting:
                self._arrive(peer)
            return
        self._hang_up(peer, "was lost")
        if peer.greeting and not peer.given_up:
            absent = self._table.now - peer.absent_since
            self._redial_at[peer] = self._table.now + min(absent / 2, MAX_REDIAL_SECONDS)
        else:
            self.stale.append(peer.member)

    def give_up(self, peer: Peer) -> None:
        peer.given_up = True
        self._redial_at.pop(peer, None)
        if peer.member:
            self.stale.append(peer.member)

    def redial(self) -> None:
        """Without the registry, which may be down."""
        for peer, due in list(self._redial_at.items()):
            if due <= self._table.now and peer.member:
                del self._redial_at[peer]
                self.reach(peer.member)

    def leave(self, flush_seconds: float, *, goodbye: bool) -> None:
        for peer, link in self._links.items():
            if goodbye:
                link.send(wire.encode(wire.Bye(self._me.instance)))
            # A link that is still connecting may hold a reply, but its peer may as well be dead.
            link.close(flush_seconds if peer.live and link.deadline is None else _NOTICE_SECONDS)
        self._links.clear()

    def _arrive(self, peer: Peer) -> None:
        if not peer.live:
            self._log.info("%s %s", peer.name, "rejoined" if peer.epoch else "joined")
            self._table.arrive(peer)
            self._on_arrival(peer)

    def _lose(self, peer: Peer, how: str) -> None:
        self._log.log(logging.INFO if peer.left else logging.WARNING, "%s %s", peer.name, how)
        self._table.lose(peer)
        self._on_loss(peer)

    def _hang_up(self, peer: Peer, how: str) -> None:
        if link := self._links.pop(peer, None):
            link.close()
        if peer.live:
            self._lose(peer, how)

    def _dismiss(self, peer: Peer) -> None:
        if peer.live and peer.member:
            self._say_superseded(self._links.pop(peer), peer.member)
        self._hang_up(peer, "was replaced by a later process")

    def _say_superseded(self, link: Link, member: Member) -> None:
        link.send(wire.encode(wire.Superseded(self._me.instance, member.instance)))
        link.close(_NOTICE_SECONDS)
