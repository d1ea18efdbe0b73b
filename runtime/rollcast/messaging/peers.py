"""Who is in the group and who is alive: the rejoin policy, without sockets or a clock of its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from rollcast.lifecycle.reports import ExitRecord
from rollcast.messaging.settings import RejoinPolicy
from rollcast.messaging.wire import Member


@dataclass(eq=False)
class Peer:
    """A name, through all the processes that bear it."""

    name: str
    absent_since: float
    member: Member | None = None
    live: bool = False
    epoch: int = 0
    """Rises whenever messages to or from it may have been lost."""
    greeting: int = 0
    """The dial number of its latest hello. 0 until this process has said one."""
    processes: int = 0
    """How many processes have greeted under this name."""
    left: bool = False
    """It closed cleanly."""
    given_up: bool = False
    """Nobody waits for it any more. It may still come back."""
    retired: set[str] = field(default_factory=set)


class PeerTable:
    def __init__(self, expected: Mapping[str, int], policy: RejoinPolicy) -> None:
        self.now = 0.0
        """Seconds that this process has been awake. A pause of our own must not count against others."""
        self.peers: dict[str, Peer] = {}
        self.by_instance: dict[str, Peer] = {}
        self.changes = 0
        self.rejoins = 0
        self.endings: Mapping[str, ExitRecord] = {}
        self.shortfall: str | None = None
        """Says which types are below their minimum, once the proxy has joined."""
        self._expected, self._policy = expected, policy
        self._live: dict[str, set[str]] = {kind: set() for kind in expected}
        self._joined = False
        self._short_since = 0.0

    def peer(self, name: str) -> Peer:
        if name not in self.peers:
            self.peers[name] = Peer(name, self.now)
        return self.peers[name]

    def live(self, kind: str) -> list[str]:
        """In natural order: worker-2 comes before worker-10."""
        return sorted(self._live.get(kind, ()), key=_natural)

    def outranked(self, member: Member) -> bool:
        """Whether a later process has taken this member's name."""
        peer = self.peers.get(member.name)
        if peer is None or peer.member is None or peer.member.instance == member.instance:
            return False
        if member.instance in peer.retired or member.incarnation < peer.member.incarnation:
            return True
        # Start times come from different clocks, so only a living process can win by them.
        return peer.live and member.rank < peer.member.rank

    def adopt(self, peer: Peer, member: Member) -> None:
        """The name, which is not live, passes to a new process."""
        if peer.member:
            del self.by_instance[peer.member.instance]
            if peer.member.rank < member.rank:
                peer.retired.add(peer.member.instance)
        peer.member, peer.greeting, peer.left = member, 0, False
        self.by_instance[member.instance] = peer

    def greet(self, peer: Peer, dial: int) -> None:
        peer.processes += not peer.greeting
        peer.greeting = dial

    def arrive(self, peer: Peer) -> None:
        assert peer.member
        peer.live, peer.given_up = True, False
        self.rejoins += peer.epoch > 0
        self._live.setdefault(peer.member.type, set()).add(peer.name)
        self._changed()

    def lose(self, peer: Peer) -> None:
        assert peer.member
        peer.live, peer.absent_since = False, self.now
        peer.epoch += 1
        self._live[peer.member.type].discard(peer.name)
        self._changed()

    def hopeless(self, peer: Peer) -> bool:
        """Whether it is time to stop waiting for an absent peer."""
        policy, ending = self._policy, self.endings.get(peer.name)
        if ending and ending.final and ending.incarnation >= (peer.member.incarnation if peer.member else 0):
            return True
        if peer.epoch and (policy.forget_lost or peer.processes - 1 > policy.max_returns):
            return True
        return self.now - peer.absent_since > policy.timeout

    def awaited(self, job_actors: int = 0) -> str | None:
        """Who has yet to join. Nobody waits for one that has come and left cleanly, nor for more of the `job_actors`
        than can still come."""
        here = [p.member.type for p in self.peers.values() if p.member and (p.live or p.left)]
        lacking = {kind: count - here.count(kind) for kind, count in self._expected.items()}
        lacking = {kind: count for kind, count in lacking.items() if count > 0}
        met = {p.name for p in self.peers.values() if p.live or p.left}
        gone = [ending.actor_index for name, ending in self.endings.items() if ending.final and name not in met]
        vacancies = sum(index is not None and index < job_actors for index in gone)
        spares = max(job_actors - sum(self._expected.values()), 0)
        if sum(lacking.values()) <= max(vacancies - spares, 0):
            return None
        return ", ".join(f"{count} of {self._expected[kind]} {kind}" for kind, count in lacking.items())

    def mark_joined(self) -> None:
        self._joined = True
        self._changed()

    @property
    def short_for_too_long(self) -> bool:
        policy = self._policy
        return bool(self.shortfall) and policy.enforces_minimal_peers and self.now - self._short_since > policy.timeout

    def _changed(self) -> None:
        self.changes += 1
        if not self.shortfall:
            self._short_since = self.now
        short = [
            f"{len(self._live[kind])} {kind} alive, of the {minimum} needed"
            for kind, minimum in (self._policy.minimal_peers or {}).items()
            if self._joined and len(self._live[kind]) < minimum
        ]
        self.shortfall = "; ".join(short) or None


def _natural(name: str) -> tuple[list[str | int], str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))], name
