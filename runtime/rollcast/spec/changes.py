"""What a change to `spec.training` means for a run that resumes from a checkpoint, or is forked from one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rollcast.spec.algorithms import ALGORITHMS
from rollcast.spec.paths import is_within
from rollcast.spec.timeline import Timeline
from rollcast.spec.training import NAIVE_COMMANDER, Training

# These can never change, because the checkpoint's arrays depend on them.
_FIXED = (
    *("env.atari", "env.batched", "network", "normalize.observations", "normalize.rewards"),
    *("shards", "envsPerShard", "rolloutSteps", "mode", "policyLag", "agents", "commander.name"),
    *(f"algorithm.{name}.{field}" for name, settings in ALGORITHMS.items() for field in settings.fixed_on_resume),
)
# The unfinished episodes depend on these. A resume cannot change them, and a fork that does starts new episodes.
_OF_EPISODES = ("env.id", "env.factory", "env.kwargs", "env.wrappers", "seed")
# These say where a run began. A fork has its own.
_OF_THE_START = ("initialPolicy", "fork.steps")
_OVERRIDDEN = tuple(
    f"algorithm.{name}.{field}" for name, settings in ALGORITHMS.items() for field in settings.overridden_by_checkpoint
)
_OF_ARITHMETIC = ("threads", "arithmetic", "device", "inference")
# These may change, but the weights then depend on the step at which they did.
_DIVERGING = ("algorithm", "rewardClip", "normalize.rewardLimit", "commander.config", "env.freshEachEpisode")


@dataclass(frozen=True)
class Changes:
    """The consequences of resuming from a checkpoint with changed settings."""

    refusal: str | None
    """Why the job cannot resume from the checkpoint, or None if it can."""
    divergence: str | None
    """Why its weights will differ from those of an uninterrupted run, or None if they will not."""
    warnings: tuple[str, ...] = ()
    """The changes that may have no effect."""


@dataclass(frozen=True)
class ForkChanges:
    """The consequences of forking a checkpoint with other settings."""

    refusal: str | None
    """Why the job cannot start from the checkpoint, or None if it can."""
    new_episodes: bool
    """Whether the unfinished episodes must be abandoned, because the environment or the seed is another."""
    new_arithmetic: bool
    """Whether the job asks for arithmetic that may differ from the parent's."""


class _Comparison:
    """The differences between the settings in a checkpoint and those of a job."""

    def __init__(self, before: Training, training: Training, steps_done: int) -> None:
        self._before, self._training, self._steps_done = before, training, steps_done
        self._differences = list(differences("spec.training", before.document(), training.document()))

    def changes_to(self, *fields: str) -> list[str]:
        return [text for path, text in self._differences if any(is_within(path, field) for field in fields)]

    def refusal(self, fixed: tuple[str, ...], unused: list[str]) -> str | None:
        """`unused` has the changes to hyperparameters that no training would follow."""
        refused, training, steps_done = self.changes_to(*fixed), self._training, self._steps_done
        if (was := self._before.algorithm.name) != training.algorithm.name:
            refused.append(f"spec.training.algorithm was {was} and is now {training.algorithm.name}")
        elif bool(self._before.algorithm.settings.replay_settings) != bool(training.algorithm.settings.replay_settings):
            refused.append(f"spec.training.algorithm.{was}.replay cannot be added or removed")
        if not refused and training.total_steps < steps_done:
            refused.append(f"spec.training.steps is {training.steps}, below the {steps_done} already done")
        if not refused and training.last_step + training.round_steps <= steps_done:
            refused.append(f"spec.training.stopAtSteps is {training.stop_at_steps}, below the steps already done")
        if not refused and unused:
            refused.append(
                f"{'; '.join(unused)}, but the run has finished, so nothing would be trained with the new settings. "
                "To train on with them, raise spec.training.steps or evaluation.stopAtReturn"
            )
        return f"the job does not fit the checkpoint at step {steps_done}: {'; '.join(refused)}" if refused else None


def changes_since(saved: dict[str, Any], steps_done: int, training: Training, *, finished: bool = False) -> Changes:
    """Compares `training` with `saved`, which is the `spec.training` of a checkpoint at step `steps_done`.

    `finished` says that the job would train no further.
    """
    before = Training.model_validate(saved)
    comparison = _Comparison(before, training, steps_done)
    diverging = comparison.changes_to(*_DIVERGING)
    past = [[change for change in one.changes or () if change.at_steps < steps_done] for one in (before, training)]
    if past[0] != past[1]:
        diverging.append("spec.training.changes differs for the steps that are already done")
    refusal = comparison.refusal((*_FIXED, *_OF_EPISODES, *_OF_THE_START), diverging if finished else [])
    if bool(before.fork) != bool(training.fork):
        refusal = refusal or f"the run in this folder {'is' if before.fork else 'is not'} a fork, unlike the job"
    if training.rounds != before.rounds and (effect := _effect_of_length(training)):
        diverging.append(f"spec.training.steps was {before.steps} and is now {training.steps}, so {effect}")
    warnings = [f"{text}, but the run has its own checkpoints by now" for text in comparison.changes_to("fork.from")]
    restored = "but what the checkpoint restores may override that"
    return Changes(
        refusal=refusal,
        warnings=(*warnings, *(f"{text}, {restored}" for text in comparison.changes_to(*_OVERRIDDEN))),
        divergence=f"the job changed at step {steps_done}, so it differs from a straight run: {'; '.join(diverging)}"
        if diverging
        else None,
    )


def fork_changes(saved: dict[str, Any], steps_done: int, training: Training) -> ForkChanges:
    """Compares a fork's `training` with `saved`, which is the `spec.training` of its parent at step `steps_done`."""
    before, after = (Timeline(one).at(steps_done) for one in (Training.model_validate(saved), training))
    comparison = _Comparison(before, after, steps_done)
    unused = comparison.changes_to(*_DIVERGING, *_OF_EPISODES) if steps_done >= training.total_steps else []
    if steps_done >= training.last_step and evaluates_otherwise(saved, training):
        unused += comparison.changes_to("evaluation")
    new_episodes, new_arithmetic = comparison.changes_to(*_OF_EPISODES), comparison.changes_to(*_OF_ARITHMETIC)
    return ForkChanges(comparison.refusal((*_FIXED, *_OVERRIDDEN), unused), bool(new_episodes), bool(new_arithmetic))


def evaluates_otherwise(saved: dict[str, Any], training: Training) -> bool:
    """Whether the job's evaluation returns cannot be compared with those of a checkpoint's `spec.training`."""
    before = Training.model_validate(saved)
    if not (before.evaluation and training.evaluation):
        return False
    envs = [
        one.evaluation_env.model_dump(include={"id", "factory", "kwargs", "wrappers"}) for one in (before, training)
    ]
    play = [(one.sample, one.opponents) for one in (before.evaluation, training.evaluation)]
    return envs[0] != envs[1] or play[0] != play[1]


def _effect_of_length(training: Training) -> str | None:
    """Returns why the finished rounds would have differed if the job had had this many steps from the start."""
    for settings in Timeline(training).settings:
        if effect := settings.algorithm.settings.dependence_on_total_steps():
            return effect
    if training.commander.name != NAIVE_COMMANDER:
        return "the commander may have decided otherwise"
    return None


def differences(root: str, old: Any, new: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Compares two documents that lie at the path `root`. Yields each differing path below it, with a sentence."""
    if isinstance(old, dict) and isinstance(new, dict) and not path.endswith((".kwargs", ".config")):
        for key in old | new:
            yield from differences(root, old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield path, f"{root}.{path} was {_format_value(old)} and is now {_format_value(new)}"


def _format_value(value: Any) -> str:
    text = "not set" if value is None else json.dumps(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
