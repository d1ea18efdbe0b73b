"""Keeps a connection to every member of the group, and updates the peer table from those connections.

A peer is live from its hello until our connection to it closes. A proxy that receives a hello connects back, so two
members meet as soon as either finds the other in the registry.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable

from rollcast.messaging import legacy, wire
from rollcast.messaging.peers import Peer, PeerTable
from rollcast.messaging.refusals import RefusedPeers
from rollcast.messaging.transport import Link
from rollcast.messaging.wire import Member

MAX_REDIAL_SECONDS = 1.0
_LINGER_SECONDS = 0.5
# A peer that accepts our connection, and says no hello for this long, may be of release 0.1.0.
_PROBE_AFTER_SECONDS = 2.0


class Membership:
    """Connects to peers, does the handshake, and reconnects to peers that were lost.

    It calls `on_connect` when a peer becomes live, and `on_loss` when it stops being live.
    """

    def __init__(
        self,
        me: Member,
        table: PeerTable,
        dial: Callable[[str, str, str], Link],
        log: logging.Logger,
        *,
        on_connect: Callable[[Peer], None],
        on_loss: Callable[[Peer], None],
    ) -> None:
        self.stale: list[Member] = []
        """The entries to remove from the registry. A member that is still alive simply lists itself again."""
        self._me, self._table, self._dial, self._log = me, table, dial, log
        self._on_connect, self._on_loss = on_connect, on_loss
        self._links: dict[Peer, Link] = {}
        self._dials: Counter[Peer] = Counter()
        self._redial_at: dict[Peer, float] = {}
        self._probe_at: dict[Peer, float] = {}
        self._refused = RefusedPeers(me, table, dial, log)

    def link_of(self, peer: Peer) -> Link:
        """Returns the connection to a live peer."""
        return self._links[peer]

    def connect(self, member: Member) -> Link | None:
        """Returns a link to this exact process, or None if it has left, been replaced or been refused.

        The link may still be connecting.
        """
        peer = self._table.by_instance.get(member.instance)
        if peer is None:
            if member in self._refused or self._table.is_superseded(member):
                return None
            peer = self._table.peer(member.name)
            self._evict(peer)
            self._table.assign(peer, member)
        if peer.left:
            return None
        if peer not in self._links:
            self._redial_at.pop(peer, None)
            self._dials[peer] += 1
            link = self._links[peer] = self._dial(member.name, member.address, member.instance)
            link.send(wire.encode(wire.Hello(self._me.instance, self._me, self._dials[peer])))
        return self._links[peer]

    def send_control(self, member: Member, packet: wire.Packet) -> None:
        """Sends a control packet to a process, if it can be reached."""
        if link := self.connect(member):
            link.send(wire.encode(packet))

    def on_listed(self, members: Iterable[Member]) -> None:
        """Connects to the members that the registry lists."""
        for member in members:
            if member.name != self._me.name:
                self.connect(member)

    def on_hello(self, hello: wire.Hello) -> None:
        """Handles a handshake: the sender is refused, is told that it was superseded, or becomes live."""
        member = hello.member
        if hello.protocol != wire.PROTOCOL_VERSION:
            self._refuse(member, hello.protocol, hello.release)
        elif self._table.is_superseded(member):
            self._send_superseded(self._dial(member.name, member.address, member.instance), member)
        elif self.connect(member):
            peer = self._table.peers[member.name]
            if peer.live and hello.dial > peer.hello_number:
                self._mark_lost(peer, "connected again")
            self._table.record_hello(peer, max(hello.dial, peer.hello_number))
            self._mark_live(peer)

    def on_legacy_packet(self, packet: wire.LegacyHello | wire.LegacySuperseded) -> None:
        """Refuses the peer of release 0.1.0 that has said hello, or has answered a probe."""
        if isinstance(packet, wire.LegacyHello):
            if not legacy.is_placeholder(packet.member):
                self._refuse(packet.member, legacy.PROTOCOL, legacy.RELEASE)
        elif (peer := self._table.by_instance.get(packet.sender)) and peer.member and not peer.hello_number:
            self._refuse(peer.member, legacy.PROTOCOL, legacy.RELEASE)

    def on_bye(self, peer: Peer) -> None:
        """Handles a peer's clean exit."""
        peer.left = True
        self._disconnect(peer, "left")

    def on_link_event(self, link: Link, *, up: bool) -> None:
        """Handles a connection that has come up or gone down."""
        if not up and (refused := self._refused.on_link_down(link)):
            self.stale.append(refused)
        peer = self._table.peers.get(link.name)
        if peer is None or self._links.get(peer) is not link or peer.member is None:
            return
        if up:
            if peer.hello_number:
                self._mark_live(peer)
            else:
                self._probe_at[peer] = self._table.now + _PROBE_AFTER_SECONDS
            return
        self._disconnect(peer, "was lost")
        if peer.hello_number and not peer.given_up:
            absent = self._table.now - peer.absent_since
            self._redial_at[peer] = self._table.now + min(absent / 2, MAX_REDIAL_SECONDS)
        else:
            self.stale.append(peer.member)

    def give_up(self, peer: Peer) -> None:
        """Stops waiting for an absent peer, and marks its entry for removal from the registry."""
        peer.given_up = True
        self._redial_at.pop(peer, None)
        if peer.member:
            self.stale.append(peer.member)

    def tick(self) -> None:
        """Does the reconnections and probes that are due. It does not need the registry, which may be down."""
        for peer, due in list(self._redial_at.items()):
            if due <= self._table.now and peer.member:
                del self._redial_at[peer]
                self.connect(peer.member)
        for peer, due in list(self._probe_at.items()):
            if due <= self._table.now:
                del self._probe_at[peer]
                if not peer.hello_number and peer in self._links:
                    for packet in legacy.probe(self._me):
                        self._links[peer].send(wire.encode(packet))
        self._refused.tick()

    def leave(self, flush_seconds: float, *, goodbye: bool) -> None:
        """Closes every connection. With `goodbye`, peers see a clean exit, and otherwise a crash."""
        for peer, link in self._links.items():
            if goodbye:
                link.send(wire.encode(wire.Bye(self._me.instance)))
            # A link that is still connecting may hold a reply, but gets little time because its peer may be dead.
            link.close(flush_seconds if peer.live and link.deadline is None else _LINGER_SECONDS)
        self._links.clear()
        self._refused.close(_LINGER_SECONDS)

    def _refuse(self, member: Member, protocol: int, release: str) -> None:
        if peer := self._table.by_instance.get(member.instance):
            self._disconnect(peer, "was refused")
        self._refused.add(member, protocol, release)

    def _mark_live(self, peer: Peer) -> None:
        if not peer.live:
            self._log.info("%s %s", peer.name, "rejoined" if peer.epoch else "joined")
            self._table.mark_live(peer)
            self._on_connect(peer)

    def _mark_lost(self, peer: Peer, how: str) -> None:
        self._log.log(logging.INFO if peer.left else logging.WARNING, "%s %s", peer.name, how)
        self._table.mark_lost(peer)
        self._on_loss(peer)

    def _disconnect(self, peer: Peer, how: str) -> None:
        if link := self._links.pop(peer, None):
            link.close()
        if peer.live:
            self._mark_lost(peer, how)

    def _evict(self, peer: Peer) -> None:
        if peer.live and peer.member:
            self._send_superseded(self._links.pop(peer), peer.member)
        self._disconnect(peer, "was replaced by a later process")

    def _send_superseded(self, link: Link, member: Member) -> None:
        link.send(wire.encode(wire.Superseded(self._me.instance, member.instance)))
        link.close(_LINGER_SECONDS)
