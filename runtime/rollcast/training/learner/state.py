"""All of a job's state between two updates. Each piece has one owner, and a checkpoint is what they all save."""

from rollcast.algorithms.policy_set import PolicySet
from rollcast.envs.factory import EnvConfig
from rollcast.interfaces import Saveable, State
from rollcast.models.dist_context import SINGLE_LEARNER, DistContext
from rollcast.spec.changes import evaluates_otherwise
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import Checkpoint
from rollcast.training.fingerprint import learning_fingerprint
from rollcast.training.learner.episode_stats import EpisodeStats
from rollcast.training.learner.evaluations import Evaluations
from rollcast.training.learner.reproducibility import Reproducibility
from rollcast.training.learner.scheduler import RolloutScheduler
from rollcast.training.learner.stopwatch import Stopwatch

# The file format has these keys at the top of its state, and all others under "counters".
_TOP_LEVEL_KEYS = ("out", "continuing", "settings", "lagged", "pending", "latest", "best")


class TrainingState:
    """Holds the owners of the job's state, and converts between them and a `Checkpoint`."""

    def __init__(
        self, training: Training, policies: PolicySet, fingerprint: dict[str, str], saved: State | None = None
    ) -> None:
        """`saved` is the state that it is about to load, if any."""
        self.training, self.policies = training, policies
        self.episodes = EpisodeStats()
        self.evaluations = Evaluations(
            training.evaluation, policies.spec, EnvConfig(**training.evaluation_env.model_dump())
        )
        self.evaluations.find_opponents(policies.latest, saved)
        self.scheduler = RolloutScheduler(training, policies, self.episodes, self.evaluations)
        learning = learning_fingerprint(policies.spec, on_core=policies.on_core, threads=training.threads)
        self.reproducibility = Reproducibility(training, fingerprint | learning)
        self.stopwatch = Stopwatch()

    @classmethod
    def from_checkpoint(
        cls, training: Training, checkpoint: Checkpoint, fingerprint: dict[str, str], dist: DistContext = SINGLE_LEARNER
    ) -> "TrainingState":
        """Restores the state that `to_checkpoint` saved. `fingerprint` is that of the present learner."""
        values = checkpoint.state["counters"] | {key: checkpoint.state[key] for key in _TOP_LEVEL_KEYS}
        saved = State(values, checkpoint.arrays, checkpoint.segments)
        state = cls(training, PolicySet.from_state(training, saved, dist), fingerprint, saved)
        for owner in state._other_owners():
            owner.load_state_dict(saved)
        if checkpoint.training["commander"] != training.commander.document():
            state.scheduler.reopen()
        if evaluates_otherwise(checkpoint.training, training):
            state.evaluations.forget_best()
        return state

    def to_checkpoint(self) -> Checkpoint:
        """Returns a checkpoint that shares memory with the live state, so write it before the next update."""
        parts = [owner.state_dict() for owner in (self.policies, *self._other_owners())]
        counters = {key: value for part in parts for key, value in part.values.items()}
        top_level = {key: counters.pop(key) for key in _TOP_LEVEL_KEYS}
        arrays = {name: array for part in parts for name, array in part.arrays.items()}
        segments = {name: read for part in parts for name, read in part.segments.items()}
        state = top_level | {"counters": counters}
        return Checkpoint(self.policies.steps, self.training.document(), state, arrays, segments)

    @property
    def finished(self) -> bool:
        """Whether training is over. Evaluations may still be pending."""
        return self.scheduler.finished

    def _other_owners(self) -> list[Saveable]:
        return [self.episodes, self.evaluations, self.scheduler, self.reproducibility, self.stopwatch]
