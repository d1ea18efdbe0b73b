"""`training.changes`: the settings that are in force at each step of a job."""

from bisect import bisect_right
from collections.abc import Iterator

from pydantic import ValidationError

from rollcast.spec.paths import is_within, with_values, without_nulls
from rollcast.spec.problems import JobError, Problem, explain
from rollcast.spec.rules import RULES
from rollcast.spec.training import Training


def can_change(training: Training, path: str) -> bool:
    """Whether `training.changes` may set this path, which is below `spec.training`."""
    own, settings = f"algorithm.{training.algorithm.name}", training.algorithm.settings
    if path.startswith(f"{own}."):
        fixed = (*settings.fixed_on_resume, *settings.overridden_by_checkpoint)
        return not any(is_within(path, f"{own}.{field}") or is_within(f"{own}.{field}", path) for field in fixed)
    return is_within(path, "rewardClip") or path == "normalize.rewardLimit"


class Timeline:
    """A job's settings before its first change, and after each one. None of them has `changes` itself."""

    def __init__(self, training: Training) -> None:
        """Raises JobError if a change is not valid."""
        self._starts, has_replay = [0], bool(training.algorithm.settings.replay_settings)
        self.settings = [training.model_copy(update={"changes": None}) if training.changes else training]
        for index, change in enumerate(training.changes or ()):
            where = ("spec", "training", "changes", index)
            if change.at_steps <= self._starts[-1]:
                raise JobError([Problem((*where, "atSteps"), "should be above that of the change before it")])
            if fixed := [path for path in change.set if not can_change(training, path)]:
                message = (
                    "cannot change during a run. A change can set rewardClip, normalize.rewardLimit, and those fields "
                    f"of algorithm.{training.algorithm.name} that its checkpoints do not depend on"
                )
                raise JobError(Problem((*where, "set", path), message) for path in fixed)
            try:
                self.settings.append(_changed(self.settings[-1], change.set))
            except JobError as error:
                raise JobError(Problem((*where, "set"), str(problem)) for problem in error.problems) from None
            if bool(self.settings[-1].algorithm.settings.replay_settings) != has_replay:
                raise JobError([Problem((*where, "set"), "cannot add a replay buffer during a run")])
            self._starts.append(change.at_steps)

    def at(self, steps: int) -> Training:
        """Returns the settings of a rollout or an update that starts after this many steps."""
        return self.settings[bisect_right(self._starts, steps) - 1]


def _changed(training: Training, values: dict[str, object]) -> Training:
    document = without_nulls(with_values(training.document(), values))
    try:
        changed = Training.model_validate(document)
    except ValidationError as error:
        raise JobError(explain(one, ("spec", "training")) for one in error.errors()) from None
    if problems := list(_broken_rules(document)):
        raise JobError(problems)
    return changed


def _broken_rules(training: dict[str, object]) -> Iterator[Problem]:
    for rule in RULES:
        if is_within(rule.on, "training"):
            yield from rule.problems({"training": training})
