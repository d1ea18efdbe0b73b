"""Decides when an actor is sent a newer policy version. It is always with the actor's next task, never in between."""

from collections.abc import Iterable
from dataclasses import replace

from rollcast.policies.weights import PolicyWeights, Roster
from rollcast.spec.training import Training
from rollcast.training.pool.dispatcher import Worker


class WeightSync:
    """Holds the published weights, and remembers which version each actor has."""

    weights: PolicyWeights
    """The latest version that was published, without its critics."""

    def __init__(self, training: Training) -> None:
        self.sent = 0
        """How often weights have been sent to an actor."""
        self._remote_inference = training.inference == "remote"
        self._to_all = training.mode == "sync" or training.model_distribution == "all" or self._remote_inference
        self._version_of: dict[Worker, int] = {}
        self._snapshots_of: dict[Worker, tuple[int, ...]] = {}
        """In a league, the snapshots that each actor has. It is sent each only once."""
        self._due_for_update: set[str] = set()

    def publish(self, weights: PolicyWeights, consumed_from: Iterable[str] = ()) -> None:
        """See `ActorPool.publish`."""
        self.weights = weights.without_critics()
        self._due_for_update.update(consumed_from)

    def set_workers(self, workers: set[Worker]) -> None:
        """Forgets the actors that are no longer connected."""
        self._version_of = {worker: version for worker, version in self._version_of.items() if worker in workers}
        self._snapshots_of = {worker: held for worker, held in self._snapshots_of.items() if worker in workers}

    def forget(self, actor: Worker) -> None:
        """Makes the actor's next task bring weights, because a task that has failed may not have loaded its own."""
        self._version_of.pop(actor, None)
        self._snapshots_of.pop(actor, None)

    def for_next_task(self, actor: Worker) -> tuple[PolicyWeights | None, int]:
        """Returns the weights to send with the actor's next task, if any, and the version that will collect it."""
        held, newest = self._version_of.get(actor), self.weights.updates
        if held is not None and (held == newest or not (self._to_all or actor.name in self._due_for_update)):
            return None, held
        self._version_of[actor] = newest
        self._due_for_update.discard(actor.name)
        roster = self.weights.roster
        if self._remote_inference:  # The actor needs only the spec, which never changes, and a league's odds.
            return self.weights.without_arrays() if held is None or roster else None, newest
        self.sent += 1
        if not roster:
            return self.weights, newest
        known, self._snapshots_of[actor] = self._snapshots_of.get(actor, ()), roster.odds.opponents
        missing = {steps: arrays for steps, arrays in roster.snapshots.items() if steps not in known}
        return replace(self.weights, roster=Roster(roster.odds, missing)), newest
