"""The table of a proxy's peers, and the rules of the rejoin policy. It has no sockets and no clock of its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from rollcast.lifecycle.reports import ExitRecord
from rollcast.messaging.compatibility import GRACE_SECONDS, Refusal, can_still_get, is_learner_name
from rollcast.messaging.settings import RejoinPolicy
from rollcast.messaging.wire import Member


@dataclass(eq=False)
class Peer:
    """The state of one peer name, across all the processes that have had that name."""

    name: str
    absent_since: float
    """When the peer was lost or first heard of, on the clock of the `PeerTable`."""
    member: Member | None = None
    """The process that has the name now, or None if only the name is known."""
    live: bool = False
    epoch: int = 0
    """The number of times that the connection was lost. Messages may have been lost at each of them."""
    hello_number: int = 0
    """The dial number in the latest hello of this process, or 0 if it has not sent one."""
    processes: int = 0
    """The number of processes that have said hello under this name."""
    left: bool = False
    """Whether the process closed its proxy cleanly."""
    given_up: bool = False
    """Whether this proxy has stopped waiting for the peer. The peer may still come back."""
    retired: set[str] = field(default_factory=set)
    """The instances that once had this name and were superseded."""


class PeerTable:
    """Records which peers are alive, and decides whether there are enough of them and whom to wait for.

    Args:
        expected: The number of peers of each type that the proxy waits for when it joins.
        policy: What to do about peers that are lost.
        is_job_learner: Whether the proxy belongs to a learner of a job.
        job_actors: In a job's learner, the number of actors that the job had when the learner started.
    """

    def __init__(
        self, expected: Mapping[str, int], policy: RejoinPolicy, *, is_job_learner: bool = False, job_actors: int = 0
    ) -> None:
        self.now = 0.0
        """The seconds that this process has been awake. A pause of this process must not count against its peers."""
        self.peers: dict[str, Peer] = {}
        self.by_instance: dict[str, Peer] = {}
        self.changes = 0
        """A counter that rises whenever a peer comes or goes."""
        self.rejoins = 0
        self.exit_records: Mapping[str, ExitRecord] = {}
        """The supervisor's records of how the job's components last exited, by name."""
        self.shortfall: str | None = None
        """A sentence about the types that are below their minimum, or None. It is None until the proxy has joined."""
        self.refusals: dict[str, Refusal] = {}
        """The peers that were refused for their protocol version, by name."""
        self.mismatch: str | None = None
        """The reason of a refusal that leaves this proxy without the peers that it needs, or None."""
        self.is_job_learner = is_job_learner
        """Whether this proxy belongs to a learner of a job, which knows how many actors the job has."""
        self._expected, self._policy, self._job_actors = expected, policy, job_actors
        self._live: dict[str, set[str]] = {kind: set() for kind in expected}
        self._joined = False
        self._short_since = 0.0

    def peer(self, name: str) -> Peer:
        """Returns the entry for a name, and creates it if the name is new."""
        if name not in self.peers:
            self.peers[name] = Peer(name, self.now)
        return self.peers[name]

    def live(self, kind: str) -> list[str]:
        """Returns the live names of one type in natural order, in which worker-2 comes before worker-10."""
        return sorted(self._live.get(kind, ()), key=_natural)

    def is_superseded(self, member: Member) -> bool:
        """Returns whether a later process has taken this member's name."""
        peer = self.peers.get(member.name)
        if peer is None or peer.member is None or peer.member.instance == member.instance:
            return False
        if member.instance in peer.retired or member.incarnation < peer.member.incarnation:
            return True
        # Start times come from different clocks, so they decide only in favour of a process that is alive.
        return peer.live and member.rank < peer.member.rank

    def assign(self, peer: Peer, member: Member) -> None:
        """Passes the name of `peer`, which must not be live, to a new process."""
        if peer.member:
            self.by_instance.pop(peer.member.instance, None)
            if peer.member.rank < member.rank:
                peer.retired.add(peer.member.instance)
        peer.member, peer.hello_number, peer.left = member, 0, False
        self.by_instance[member.instance] = peer

    def record_hello(self, peer: Peer, dial: int) -> None:
        """Records the dial number of a peer's hello, and counts the process if this is its first."""
        peer.processes += not peer.hello_number
        peer.hello_number = dial

    def mark_live(self, peer: Peer) -> None:
        """Records that a peer has joined or rejoined."""
        assert peer.member
        peer.live, peer.given_up = True, False
        self.refusals.pop(peer.name, None)
        self.rejoins += peer.epoch > 0
        self._live.setdefault(peer.member.type, set()).add(peer.name)
        self._changed()

    def mark_lost(self, peer: Peer) -> None:
        """Records that the connection to a live peer has ended."""
        assert peer.member
        peer.live, peer.absent_since = False, self.now
        peer.epoch += 1
        self._live[peer.member.type].discard(peer.name)
        self._changed()

    def should_give_up(self, peer: Peer) -> bool:
        """Returns whether it is time to stop waiting for an absent peer."""
        policy, record = self._policy, self.exit_records.get(peer.name)
        if record and record.final and record.incarnation >= (peer.member.incarnation if peer.member else 0):
            return True
        if peer.epoch and (policy.forget_lost or peer.processes - 1 > policy.max_returns):
            return True
        return self.now - peer.absent_since > policy.timeout

    def awaited(self) -> str | None:
        """Describes the peers that have yet to join, or returns None if there is nobody left to wait for.

        A peer that has come and left cleanly counts as joined. A job's learner does not wait for more actors than can
        still come.
        """
        here = [p.member.type for p in self.peers.values() if p.member and (p.live or p.left)]
        lacking = {kind: count - here.count(kind) for kind, count in self._expected.items()}
        lacking = {kind: count for kind, count in lacking.items() if count > 0}
        met = {p.name for p in self.peers.values() if p.live or p.left}
        gone = [record.actor_index for name, record in self.exit_records.items() if record.final and name not in met]
        never_coming = sum(index is not None and index < self._job_actors for index in gone)
        spares = max(self._job_actors - sum(self._expected.values()), 0)
        if sum(lacking.values()) <= max(never_coming - spares, 0):
            return None
        return ", ".join(f"{count} of {self._expected[kind]} {kind}" for kind, count in lacking.items())

    def refuse(self, member: Member, reason: str) -> None:
        """Records that a process speaks another protocol. Its packets are dropped from now on."""
        self.by_instance.pop(member.instance, None)
        if not self.is_superseded(member):
            self.refusals[member.name] = Refusal(member, reason, self.now)
            self._changed()

    def review_refusals(self) -> None:
        """Sets `mismatch` if this proxy should give up because of the peers that it has refused."""
        due = [refusal for refusal in self.refusals.values() if self.now - refusal.at >= GRACE_SECONDS]
        # The rule depends only on these, and a job may have refused a thousand actors.
        cases = {(refusal.member.type, is_learner_name(refusal.member.name)): refusal for refusal in due}
        self.mismatch = next((refusal.reason for refusal in cases.values() if self._blocks(refusal)), None)

    def with_refusal(self, text: str) -> str:
        """Returns `text`, which is about missing peers, followed by the reason of the latest refusal, if any."""
        return f"{text}. {next(reversed(self.refusals.values())).reason}" if self.refusals else text

    @property
    def has_minimal_peers(self) -> bool:
        """Whether the minimal number of peers of every type is alive."""
        return all(len(self._live[kind]) >= minimum for kind, minimum in (self._policy.minimal_peers or {}).items())

    def mark_joined(self) -> None:
        """Records that the first wait is over. From now on, the minimal peers apply instead of the expected ones."""
        self._joined = True
        self._changed()

    @property
    def short_for_too_long(self) -> bool:
        """Whether there have been too few peers for longer than the policy allows."""
        policy = self._policy
        return bool(self.shortfall) and policy.enforces_minimal_peers and self.now - self._short_since > policy.timeout

    def _blocks(self, refusal: Refusal) -> bool:
        if self.is_job_learner and is_learner_name(refusal.member.name):
            return True  # The learners of a job all need each other, although they wait outside the constructor.
        kind, minimal = refusal.member.type, self._policy.minimal_peers or {}
        # A job's learner stops waiting for an actor once that has exited, so it never needs more than the minimum.
        minimum_applies = self._joined or (self.is_job_learner and kind in minimal)
        needed = (minimal if minimum_applies else self._expected).get(kind, 0)
        if len(self._live.get(kind, ())) >= needed:
            return False
        usable = {p.name for p in self.peers.values() if p.member and p.member.type == kind and (p.live or p.epoch)}
        unusable = {name for name, other in self.refusals.items() if other.member.type == kind}
        total = self._expected[kind]
        if self.is_job_learner and kind != "evaluator":
            total, ended = max(total, self._job_actors), self.exit_records.items()
            unusable |= {name for name, record in ended if record.final and record.actor_index is not None}
        return not can_still_get(needed, total=total, usable=usable, unusable=unusable)

    def _changed(self) -> None:
        self.changes += 1
        if not self.shortfall:
            self._short_since = self.now
        short = [
            f"{len(self._live[kind])} {kind} alive, of the {minimum} needed"
            for kind, minimum in (self._policy.minimal_peers or {}).items()
            if self._joined and len(self._live[kind]) < minimum
        ]
        self.shortfall = self.with_refusal("; ".join(short)) if short else None


def _natural(name: str) -> tuple[list[str | int], str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))], name
