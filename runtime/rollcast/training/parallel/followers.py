"""What a learner asks of the job's other learners. `leader.py` implements it with torch, for a job that has any."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rollcast.algorithms.policy_set import PolicySet
from rollcast.envs.trajectory import Rollout


class Followers:
    """The trainer's view of the job's other learners. This class is for a job that has none, and does nothing."""

    @property
    def broken(self) -> bool:
        """Whether a follower has been lost, or asks to leave."""
        return False

    def gather(self, policies: PolicySet, set_note: Callable[[str], None]) -> dict[str, dict[str, str]]:
        """Waits until every follower has a copy of `policies`. Returns their fingerprints, by name."""
        return {}

    @contextmanager
    def updating(self, rollouts: Sequence[Rollout]) -> Iterator[None]:
        """Has the followers make the same update as the `with` block does."""
        yield

    def regroup(self) -> None:
        """Starts this learner again from its checkpoint, once the group is `broken`. It does not return."""

    def dismiss(self) -> None:
        """Tells the followers that the job is done, so that they do not take this learner's exit for a fault."""


NO_FOLLOWERS = Followers()
"""The followers of a job with one learner."""
