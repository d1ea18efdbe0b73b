"""Gives every job its turn, from the demands of all jobs and the quotas of their namespaces.

Jobs are served by priority and then by age. A job that waits for capacity which other jobs will free keeps later jobs
from taking it, so none starves. Spare pods get only what no core needs.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from rollcast.lifecycle.status import seconds_of
from rollcast.spec.cluster_status import QueueCause, Shortage
from rollcast_operator.queueing.resources import PodSize, Quota, format_amount

Limit = tuple[str, str]
"""The name of a quota, and of one of its resources."""
Charge = Counter[Limit]


@dataclass(frozen=True)
class Demand:
    """What one job has and wants."""

    namespace: str
    name: str
    created: str
    core: tuple[PodSize, ...] = ()
    """It is empty if the job wants nothing, as when it has ended."""
    spare: tuple[PodSize, ...] = ()
    spare_placed: int = 0
    """The number of spare pods that exist, and do not wait for a node."""
    unplaced: tuple[PodSize, ...] = ()
    """The pods of its core that wait for a node."""
    held: tuple[PodSize, ...] = ()
    """The job's pods that count against a quota, including those that are terminating."""
    on_nodes: bool = False
    """Whether any of those has a node."""
    admitted: bool = False
    shortage: Shortage | None = None
    priority: int = 0
    preempts: bool = True
    preemptible: bool = True

    @property
    def key(self) -> tuple[str, str]:
        return self.namespace, self.name

    @property
    def rank(self) -> tuple[int, str, str, str]:
        return -self.priority, self.created, self.name, self.namespace


@dataclass(frozen=True)
class Turn:
    """What one job may have now."""

    cause: QueueCause | None = None
    """Why it may not have its core, or None if it may."""
    message: str = ""
    spare: int | None = None
    """The most spare pods that it may have. None is no limit."""
    keeps_pending: bool = False
    """Whether it may keep a pod that waits for a node while it has no turn, so that an autoscaler sees it."""
    rivals: int = 0
    """For a job with a shortage, the number of other jobs that have what it lacks. It is 0 if they have too little."""


UNLIMITED = Turn(keeps_pending=True)


@dataclass(frozen=True)
class Quotas:
    """The quotas of one namespace."""

    quotas: Sequence[Quota] = ()
    foreign: Mapping[Limit, int] | None = None
    """How much is used by pods that belong to no TrainingJob."""
    readers: Sequence[PodSize] = ()
    """The pods that users wait to create in order to read a claim. They come before spare pods, and after cores."""

    def charge(self, pods: Iterable[PodSize]) -> Charge:
        total = Charge()
        for pod, count in Counter(pods).items() if self.quotas else ():
            for quota in self.quotas:
                total.update({(quota.name, name): count * amount for name, amount in quota.charge(pod).items()})
        return total

    @property
    def hard(self) -> Charge:
        return Counter({(quota.name, name): amount for quota in self.quotas for name, amount in quota.hard.items()})

    @property
    def used(self) -> Charge:
        return Counter({(quota.name, name): amount for quota in self.quotas for name, amount in quota.used.items()})


def turns(
    demands: Iterable[Demand], quotas: Mapping[str, Quotas], now: float, hold_seconds: float
) -> dict[tuple[str, str], Turn]:
    """Returns the turn of each job that wants a core, by its namespace and name."""
    ranked = sorted(demands, key=lambda demand: demand.rank)
    by_namespace: dict[str, list[Demand]] = {}
    for demand in ranked:
        by_namespace.setdefault(demand.namespace, []).append(demand)
    ledgers = {name: _Ledger(quotas.get(name, Quotas()), own) for name, own in by_namespace.items()}

    result: dict[tuple[str, str], Turn] = {}
    short: list[Demand] = []  # The jobs so far whose shortage other jobs could end.
    for demand in (one for one in ranked if one.core):
        rivals = _count_rivals(demand, ranked) if demand.shortage else 0
        turn = _turn_of(demand, short, ledgers[demand.namespace], rivals, now)
        result[demand.key] = replace(turn, rivals=rivals)
        if demand.shortage and can_be_helped(demand.shortage) and demand.key not in ledgers[demand.namespace].hopeless:
            short.append(demand)

    for ledger in ledgers.values():
        for key, count in ledger.share_spare().items():
            result[key] = replace(result[key], spare=count)
        for demand in ledger.demands if ledger.blocked else ():  # Even a pod without a node counts against a quota.
            if demand.core:
                result[demand.key] = replace(result[demand.key], keeps_pending=False)
    for demand in short:
        if demand.admitted and not result[demand.key].cause:
            for key, count in _shed(demand, ranked, now, hold_seconds).items():
                allowed = result[key].spare
                result[key] = replace(result[key], spare=count if allowed is None else min(allowed, count))
    return result


def _turn_of(demand: Demand, short: list[Demand], ledger: "_Ledger", rivals: int, now: float) -> Turn:
    shortage = demand.shortage
    if demand.key in ledger.preempted:
        return Turn(QueueCause.PREEMPTED, ledger.preempted[demand.key])
    # Two jobs that each have a part of a core would wait for each other, so the later one gives way.
    for earlier in short if shortage or not demand.admitted else ():
        assert earlier.shortage
        if (earlier.shortage.blocks_others or (earlier.admitted and shortage)) and _competes(
            earlier, demand.core, demand
        ):
            ledger.release(demand)
            return Turn(QueueCause.TURN, f"an earlier or more urgent job is waiting for {_wanted(earlier.shortage)}")
    if demand.admitted:
        return UNLIMITED
    if shortage is None:
        return ledger.admit(demand, insists=True)
    is_due = shortage.retry_at is None or now >= seconds_of(shortage.retry_at) or rivals < shortage.rivals
    insists = shortage.blocks_others and can_be_helped(shortage)
    turn = ledger.admit(demand, insists=insists) if is_due or insists else None
    if turn and (turn.cause or is_due):
        return turn
    return Turn(shortage.cause, shortage.message, keeps_pending=True)


class _Ledger:
    """What is left of one namespace's quotas, as its jobs are served in order."""

    def __init__(self, quotas: Quotas, demands: list[Demand]) -> None:
        self.demands = demands
        self.preempted: dict[tuple[str, str], str] = {}
        self.hopeless: set[tuple[str, str]] = set()
        """The jobs that would not fit even if every other job were gone."""
        self.blocked: set[str] = set()
        """The quotas for which a job waits."""
        self._quotas, self._hard = quotas, quotas.hard
        self._capacity = self._hard - Counter(quotas.foreign or {})
        self._holders = {one.key: one for one in demands if one.admitted and one.core}
        # `_room` is what will be left once every job has only what it may. `_free` is what is left at this moment.
        self._room, self._free = Counter(self._capacity), Counter(self._hard)
        self._free.subtract(quotas.used | quotas.charge(pod for one in demands for pod in one.held))
        for holder in self._holders.values():
            self._room.subtract(quotas.charge(holder.core))
            self._free.subtract(quotas.charge(holder.core) - quotas.charge(holder.held))

    def release(self, demand: Demand) -> None:
        if self._holders.pop(demand.key, None):
            self._room.update(self._quotas.charge(demand.core))

    def admit(self, demand: Demand, *, insists: bool) -> Turn:
        """Reserves a waiting job's core if it fits. One that `insists` may preempt, and keeps later jobs waiting."""
        need = self._quotas.charge(demand.core)
        if lacking := need - self._capacity:
            self.hopeless.add(demand.key)
            if never := need - self._hard:
                return Turn(QueueCause.NEVER_FITS, f"the job can never fit: {self._describe(need, never)}")
            return Turn(QueueCause.QUOTA, f"{self._describe(need, lacking)}, and other pods use too much of that")
        if behind := sorted(self.blocked & {quota for quota, _ in need}):
            return Turn(QueueCause.TURN, f"an earlier or more urgent job is waiting for the quota {behind[0]}")
        if insists and demand.preempts and _lacking(need, self._room):
            self._preempt_for(demand, need)
        if not (lacking := _lacking(need, self._room)):
            self._room.subtract(need)
            missing = need - self._quotas.charge(demand.held)
            if not (lacking := _lacking(missing, self._free)):
                self._free.subtract(missing)
                self._holders[demand.key] = demand
                return UNLIMITED
        if insists:
            self.blocked |= {quota for quota, _ in lacking}
        return Turn(QueueCause.QUOTA, f"{self._describe(need, lacking)}, and other jobs use too much of that")

    def share_spare(self) -> dict[tuple[str, str], int]:
        """Hands out what no core needs. Jobs of one priority take turns, one pod at a time."""
        counts = dict.fromkeys(self._holders, 0) if self._hard else {}
        for reader in self._quotas.readers:
            if not _lacking(charge := self._quotas.charge([reader]), self._room):
                self._room.subtract(charge)
        holders = [one for one in self.demands if one.key in counts and one.spare]
        charges = {pod: self._quotas.charge([pod]) for one in holders for pod in set(one.spare)}
        for _, group in groupby(holders, key=lambda one: one.priority):
            hungry = list(group)
            while hungry:
                served, hungry = hungry, []
                for one in served:
                    if not _lacking(charge := charges[one.spare[counts[one.key]]], self._room):
                        self._room.subtract(charge)
                        counts[one.key] += 1
                        hungry += [one] if counts[one.key] < len(one.spare) else []
        return counts

    def _preempt_for(self, demand: Demand, need: Charge) -> None:
        """Takes the cores of less urgent jobs, if that makes room. The most urgent and oldest of them are spared."""
        victims = [d for d in self.demands if d.key in self._holders and d.preemptible and d.priority < demand.priority]
        room = Counter(self._room)
        room.update(self._quotas.charge(pod for victim in victims for pod in victim.core))
        for victim in [] if _lacking(need, room) else victims:
            room.subtract(theirs := self._quotas.charge(victim.core))
            if _lacking(need, room):
                room.update(theirs)
                self.release(victim)
                self.preempted[victim.key] = f"the more urgent job {demand.name} needs its quota"

    def _describe(self, need: Charge, lacking: Charge) -> str:
        quota, name = limit = min(lacking)
        allowed = format_amount(name, self._hard[limit])
        return f"its core needs {format_amount(name, need[limit])}, the quota {quota} allows {allowed}"


def _lacking(need: Charge, available: Charge) -> Charge:
    return Counter({limit: amount - available[limit] for limit, amount in need.items() if amount > available[limit]})


def can_be_helped(shortage: Shortage) -> bool:
    """Whether freeing other pods could end a shortage."""
    return shortage.cause is QueueCause.QUOTA or bool(shortage.lacking)


def _wanted(shortage: Shortage) -> str:
    return "a quota" if shortage.cause is QueueCause.QUOTA else f"nodes with free {' or '.join(shortage.lacking)}"


def _competes(short: Demand, pods: Iterable[PodSize], owner: Demand) -> bool:
    """Whether any of these pods of `owner` takes what `short` lacks."""
    assert short.shortage
    lacking, wanted = short.shortage.lacking, set(short.core)
    if short.shortage.cause is QueueCause.QUOTA:
        return owner.namespace == short.namespace
    return any(pod.takes(lacking) and any(map(pod.may_share_a_node, wanted)) for pod in set(pods))


def _count_rivals(demand: Demand, ranked: list[Demand]) -> int:
    assert demand.shortage
    rivals, lacking = [other for other in ranked if _is_rival(other, demand)], demand.shortage.lacking
    if demand.admitted and demand.unplaced and lacking:
        # A pod that goes makes room for at most as many as would fit into it, rounded up.
        names = [name if name == "pods" else f"requests.{name}" for name in lacking]
        smallest = {name: min(dict(pod.amounts).get(name, 0) for pod in demand.unplaced) for name in names}
        theirs = [
            dict(pod.amounts) for other in (*rivals, demand) for pod in (other.spare if other is demand else other.held)
        ]
        room = sum(max(-(-pod.get(name, 0) // max(smallest[name], 1)) for name in names) for pod in theirs)
        if room < len(demand.unplaced):
            return 0
    return len(rivals)


def _is_rival(other: Demand, demand: Demand) -> bool:
    if other is demand or (other.shortage and other.rank < demand.rank) or not (other.admitted or other.on_nodes):
        return False
    return _competes(demand, (*other.core, *other.held), other)


def _shed(short: Demand, ranked: list[Demand], now: float, hold_seconds: float) -> dict[tuple[str, str], int]:
    """The spare pods that each job may keep while `short` tries to place its core.

    Only the scheduler knows how many must go, so their number doubles every second. The job's own go first, and then
    those of the least urgent and youngest jobs.
    """
    assert short.shortage
    waited = now - seconds_of(short.shortage.since) if short.shortage.since else None
    others = [one for one in reversed(ranked) if one is not short and one.core]
    owners = [one for one in (short, *others) if one.spare and _competes(short, one.spare, one)]
    everything = sum(len(one.spare) for one in owners)
    left = 0 if waited is None else everything if waited >= hold_seconds / 2 else 2 ** int(max(waited, 0))
    counts = {}
    for one in owners:
        shed = min(left, len(one.spare))
        counts[one.key], left = min(len(one.spare) - shed, one.spare_placed), left - shed
    return counts


def foreign_usage(quotas: Sequence[Quota], demands: Iterable[Demand]) -> Charge:
    """How much of a namespace's quotas is used by anything but the pods of its jobs."""
    own = Quotas(quotas)
    return own.used - own.charge(pod for demand in demands for pod in demand.held)
