"""Tells peers with another protocol version that they are refused. `compatibility` has the rules."""

import logging
from collections.abc import Callable

from rollcast.messaging import legacy, wire
from rollcast.messaging.compatibility import describe_mismatch, is_learner_name
from rollcast.messaging.peers import PeerTable
from rollcast.messaging.transport import Link
from rollcast.messaging.wire import Member


class RefusedPeers:
    """The processes that this proxy has refused, with a connection to each that carries only the refusal."""

    def __init__(
        self, me: Member, table: PeerTable, dial: Callable[[str, str, str], Link], log: logging.Logger
    ) -> None:
        self._me, self._table, self._dial, self._log = me, table, dial, log
        self._instances: set[str] = set()
        # A connection stays open until its peer has gone, because a busy peer may take long to accept it.
        self._links: dict[Member, Link] = {}
        self._to_stop: set[Member] = set()

    def __contains__(self, member: Member) -> bool:
        return member.instance in self._instances

    def add(self, member: Member, protocol: int, release: str) -> None:
        """Refuses a process, logs the reason, and lets that process know."""
        reason = describe_mismatch(self._me.name, member.name, protocol, release)
        if member not in self:
            self._instances.add(member.instance)
            self._table.refuse(member, reason)
            self._log.warning("refused a peer: %s", reason)
        if member in self._links:
            return
        link = self._links[member] = self._dial(member.name, member.address, member.instance)
        # Our hello has our versions, from which any later release words the refusal by itself.
        is_legacy = protocol == legacy.PROTOCOL
        for packet in legacy.notice(reason) if is_legacy else [wire.Hello(self._me.instance, self._me, 1)]:
            link.send(wire.encode(packet))
        if is_legacy and self._table.is_job_learner and not is_learner_name(member.name):
            self._to_stop.add(member)

    def on_link_down(self, link: Link) -> Member | None:
        """Closes a broken connection to a refused process, and returns that process. Any other link gives None."""
        member = next((member for member, own in self._links.items() if own is link), None)
        if member:
            self._links.pop(member).close()
            self._to_stop.discard(member)
        return member

    def tick(self) -> None:
        """Decides whether this proxy gives up, and stops the job's actors of release 0.1.0 if it does not."""
        if self._instances:
            self._table.review_refusals()
        # They would wait for a learner for ever, and the job might wait for them. Their own error misstates the cause,
        # so a learner that has too few other actors leaves them alone, and fails the job with its own error instead.
        while self._to_stop and self._table.has_minimal_peers:
            member = self._to_stop.pop()
            self._links[member].send(wire.encode(legacy.stop(self._me, member)))

    def close(self, flush_seconds: float) -> None:
        """Closes every connection, and gives each `flush_seconds` to deliver its refusal."""
        while self._links:
            self._links.popitem()[1].close(flush_seconds)
