"""Keeps the opponents of a run's evaluations: other policies, and the run's own earlier versions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from rollcast.algorithms.league import most_crowded
from rollcast.envs.spec import EnvSpec
from rollcast.errors import UnfixableError
from rollcast.interfaces import State
from rollcast.policies.matches import PAST, Opponent, check_opponent
from rollcast.policies.opponents import find_opponent
from rollcast.policies.weights import PolicySpec, PolicyWeights, TrunkSpec, from_checkpoint, to_checkpoint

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
        """The newest comes first, because an evaluation with few episodes does not get to them all."""
        return [self._weights[one] for one in reversed(self._opponents_of.get(steps, self._kept))]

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


class EvaluationOpponents:
    """Reads each opponent's policy once. Checkpoints then hold it, so its file may change or go."""

    def __init__(self, names: Sequence[str], latest: PolicyWeights, saved: State | None = None) -> None:
        """Raises UnfixableError if an opponent cannot be found, or cannot play."""
        known = msgspec.convert(saved.values.get("opponents", {}), dict[str, _SavedOpponent]) if saved else {}
        try:
            self._opponents = [
                Opponent(name, [known[name].weights(saved)]) if saved and name in known else find_opponent(name)
                for name in dict.fromkeys(names)
            ]
            for opponent in self._opponents:
                check_opponent(opponent, latest.spec.env_spec)
        except UnfixableError as error:
            raise UnfixableError(f"evaluation.opponents: {error}") from None
        self._past = PastVersions(replace(latest, roster=None)) if PAST in names else None
        if self._past and saved:
            self._past.load(saved, latest.spec)

    def begin(self, weights: PolicyWeights) -> None:
        """Call it when a version becomes due, and `end` when its score has counted."""
        if self._past:
            self._past.begin(weights)

    def end(self, steps: int) -> None:
        if self._past:
            self._past.end(steps)

    def of_version(self, steps: int) -> list[Opponent]:
        past = self._past.opponents_of(steps) if self._past else []
        return [replace(one, versions=past) if one.is_past else one for one in self._opponents]

    def state_dict(self) -> State:
        state = self._past.state_dict() if self._past else State()
        for number, opponent in enumerate(self._opponents):
            for weights in opponent.versions:
                spec, name = weights.spec, f"opponent-{number}"
                own = name, spec.env_spec.to_document(), spec.algorithm, spec.action_head, spec.activation, spec.trunk
                state.values.setdefault("opponents", {})[opponent.name] = msgspec.to_builtins(_SavedOpponent(*own))
                state.arrays |= to_checkpoint(name, spec, weights.arrays)
        return state


class _SavedOpponent(msgspec.Struct):
    prefix: str
    """What the names of its arrays start with."""
    env_spec: dict[str, Any]
    algorithm: str
    action_head: str
    activation: str
    trunk: TrunkSpec

    def weights(self, state: State) -> PolicyWeights:
        env_spec = EnvSpec.from_document(self.env_spec)
        spec = PolicySpec(env_spec, self.algorithm, self.action_head, self.activation, self.trunk)
        return PolicyWeights(0, 0, spec, from_checkpoint(self.prefix, spec, state.arrays))
