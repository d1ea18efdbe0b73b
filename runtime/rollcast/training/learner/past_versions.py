"""Keeps the earlier versions that `evaluation.opponents: [past]` plays against."""

from rollcast.algorithms.league import most_crowded
from rollcast.interfaces import State
from rollcast.policies.weights import PolicySpec, PolicyWeights, from_checkpoint, to_checkpoint

MAX_VERSIONS = 8


class PastVersions:
    """The first version and some of those that were evaluated, spread over the run."""

    def __init__(self, first: PolicyWeights) -> None:
        self._weights = {first.steps: first.without_critics()}
        self._kept = [first.steps]
        self._opponents_of: dict[int, list[int]] = {}
        """For each version whose evaluation is unfinished, the versions that were kept when it began."""

    def begin(self, weights: PolicyWeights) -> None:
        """Fixes a version's opponents, and makes it an opponent of later ones."""
        self._opponents_of[weights.steps] = list(self._kept)
        self._weights[weights.steps] = weights.without_critics()
        self._kept.append(weights.steps)
        if len(self._kept) > MAX_VERSIONS:
            self._kept.remove(most_crowded(self._kept))

    def opponents_of(self, steps: int) -> list[PolicyWeights]:
        return [self._weights[one] for one in self._opponents_of.get(steps, self._kept)]

    def end(self, steps: int) -> None:
        """Frees the versions that only this one's evaluation still needed."""
        self._opponents_of.pop(steps, None)
        needed = set(self._kept).union(*self._opponents_of.values())
        self._weights = {one: weights for one, weights in self._weights.items() if one in needed}

    def state_dict(self) -> State:
        state = State({"past": {"kept": self._kept, "opponents": sorted(self._opponents_of.items())}})
        for steps, weights in self._weights.items():
            state.arrays |= to_checkpoint(f"past-{steps}", weights.spec, weights.arrays)
        return state

    def load(self, state: State, spec: PolicySpec) -> None:
        """If the job had no such opponents when it saved, the checkpoint's own version stays as the first."""
        if saved := state.values.get("past"):
            self._kept, self._opponents_of = list(saved["kept"]), dict(saved["opponents"])
            self._weights = {
                steps: PolicyWeights(steps, 0, spec, from_checkpoint(f"past-{steps}", spec, state.arrays))
                for steps in set(self._kept).union(*self._opponents_of.values())
            }
