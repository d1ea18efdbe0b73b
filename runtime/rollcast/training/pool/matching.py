"""Keeps tasks from workers whose arithmetic differs from the learner's. These pure rules are told the time."""

from collections.abc import Mapping

from rollcast.training.fingerprint import describe_difference
from rollcast.training.pool.dispatcher import Worker

MAX_WAIT_SECONDS = 30.0
"""How long training waits for absent actors, which may match, before it uses one that does not."""


class MatchingWorkers:
    """Leaves out the workers that differ for as long as `needed` actors match. After that, it leaves out none."""

    def __init__(self, needed: int, wait_seconds: float = MAX_WAIT_SECONDS) -> None:
        self.reference: Mapping[str, str] = {}
        """The learner's fingerprint. While it is empty, every worker matches."""
        self.idle: dict[Worker, str] = {}
        """The workers that were last left out, each with how it differs."""
        self._needed, self._wait_seconds = needed, wait_seconds
        self._fingerprints: dict[Worker, Mapping[str, str]] = {}
        self._too_few_since: float | None = None

    def record(self, worker: Worker, fingerprint: Mapping[str, str]) -> bool:
        """Takes the fingerprint in a worker's result. Returns whether it differs from the learner's."""
        self._fingerprints[worker] = fingerprint
        return describe_difference(fingerprint, self.reference) is not None

    def usable(self, ready: set[Worker], expected_actors: int, now: float) -> set[Worker]:
        """Returns those of the `ready` workers that may get tasks."""
        self._fingerprints = {worker: found for worker, found in self._fingerprints.items() if worker in ready}
        differences = {one: describe_difference(found, self.reference) for one, found in self._fingerprints.items()}
        self.idle = {worker: difference for worker, difference in differences.items() if difference}
        actors = {worker for worker in ready if not worker.evaluator}
        if len(actors - self.idle.keys()) >= self._needed or len(actors) < self._needed:
            self._too_few_since = None
        else:
            self._too_few_since = now if self._too_few_since is None else self._too_few_since
            if len(actors) >= expected_actors or now - self._too_few_since >= self._wait_seconds:
                self.reference, self.idle = {}, {}  # The run is about to lose its reproducibility for good.
        return ready - self.idle.keys()

    def describe(self) -> str:
        """Returns a sentence for the job's status, which is empty if no worker is left out."""
        if not self.idle:
            return ""
        first, others = min(self.idle), f". Nor do {len(self.idle) - 1} more" if len(self.idle) > 1 else ""
        return f"{first.name} gets no tasks, because it differs from the learner in {self.idle[first]}{others}"
