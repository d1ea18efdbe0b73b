"""What a change to `spec.training` means for a run that resumes from a checkpoint."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rollcast.spec.algorithms import ALGORITHMS
from rollcast.spec.training import NAIVE_COMMANDER, Training

# These cannot change, because the checkpoint's arrays and its unfinished episodes depend on them.
_FIXED = (
    *("env.id", "env.factory", "env.kwargs", "env.wrappers", "env.atari", "env.batched"),
    *("network", "normalize.observations", "normalize.rewards", "initialPolicy"),
    *("seed", "shards", "envsPerShard", "rolloutSteps", "mode", "policyLag", "agents", "commander.name"),
    *(f"algorithm.{name}.{field}" for name, settings in ALGORITHMS.items() for field in settings.fixed_on_resume),
)
# These may change, but the weights then depend on the step at which they did.
_DIVERGING = ("algorithm", "rewardClip", "normalize.rewardLimit", "commander.config", "env.freshEachEpisode")


@dataclass(frozen=True)
class Changes:
    """The consequences of resuming from a checkpoint with changed settings."""

    refusal: str | None
    """Why the job cannot resume from the checkpoint, or None if it can."""
    divergence: str | None
    """Why its weights will differ from those of an uninterrupted run, or None if they will not."""


def changes_since(saved: dict[str, Any], steps_done: int, training: Training, *, finished: bool = False) -> Changes:
    """Compares `training` with `saved`, which is the `spec.training` of a checkpoint at step `steps_done`.

    `finished` says that the job would train no further.
    """
    before = Training.model_validate(saved)
    differences = list(_differences("", before.document(), training.document()))

    def changes_to(fields: tuple[str, ...]) -> list[str]:
        return [text for path, text in differences if any(f"{path}.".startswith(f"{field}.") for field in fields)]

    refused, diverging = changes_to(_FIXED), changes_to(_DIVERGING)
    if (was := before.algorithm.name) != training.algorithm.name:
        refused.append(f"spec.training.algorithm was {was} and is now {training.algorithm.name}")
    if not refused and training.total_steps < steps_done:
        refused.append(f"spec.training.steps is {training.steps}, below the {steps_done} already done")
    if not refused and finished and diverging:
        refused.append(
            f"{'; '.join(diverging)}, but the run has finished, so nothing would be trained with the new settings. "
            "To train on with them, raise spec.training.steps or evaluation.stopAtReturn"
        )
    if training.rounds != before.rounds and (effect := _effect_of_length(training)):
        diverging.append(f"spec.training.steps was {before.steps} and is now {training.steps}, so {effect}")
    return Changes(
        refusal=f"the job does not fit the checkpoint at step {steps_done}: {'; '.join(refused)}" if refused else None,
        divergence=f"the job changed at step {steps_done}, so it differs from a straight run: {'; '.join(diverging)}"
        if diverging
        else None,
    )


def _effect_of_length(training: Training) -> str | None:
    """Returns why the finished rounds would have differed if the job had had this many steps from the start."""
    if effect := training.algorithm.settings.dependence_on_total_steps():
        return effect
    if training.commander.name != NAIVE_COMMANDER:
        return "the commander may have decided otherwise"
    return None


def _differences(path: str, old: Any, new: Any) -> Iterator[tuple[str, str]]:
    if isinstance(old, dict) and isinstance(new, dict) and not path.endswith((".kwargs", ".config")):
        for key in old | new:
            yield from _differences(f"{path}.{key}".lstrip("."), old.get(key), new.get(key))
    elif old != new:
        yield path, f"spec.training.{path} was {_format_value(old)} and is now {_format_value(new)}"


def _format_value(value: Any) -> str:
    text = "not set" if value is None else json.dumps(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
