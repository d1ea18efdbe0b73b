"""What a change to `spec.training` means for a run that resumes from a checkpoint."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rollcast.spec.algorithms import ALGORITHMS
from rollcast.spec.training import NAIVE_COMMANDER, Training

# The checkpoint's arrays and its shards' episodes were made for these.
_FIXED = (
    *("env.id", "env.factory", "env.kwargs", "env.wrappers", "env.atari", "env.batched"),
    *("network", "normalize", "initialPolicy"),
    *("seed", "shards", "envsPerShard", "rolloutSteps", "mode", "policyLag", "agents", "commander.name"),
    *(f"algorithm.{name}.{field}" for name, settings in ALGORITHMS.items() for field in settings.fixed_on_resume),
)
# These fit, but the weights then depend on when the change was made.
_DIVERGING = ("algorithm", "rewardClip", "commander.config", "threads", "env.freshEachEpisode")


@dataclass(frozen=True)
class Changes:
    refusal: str | None
    """Why the job cannot resume."""
    divergence: str | None
    """Why its result will differ from that of a straight run."""


def changes_since(saved: dict[str, Any], steps_done: int, training: Training) -> Changes:
    """`saved` is the `spec.training` of a checkpoint at `steps_done`."""
    before = Training.model_validate(saved)
    differences = list(_differences("", before.document(), training.document()))

    def among(fields: tuple[str, ...]) -> list[str]:
        return [text for path, text in differences if any(f"{path}.".startswith(f"{field}.") for field in fields)]

    refused, diverging = among(_FIXED), among(_DIVERGING)
    if (was := before.algorithm.name) != training.algorithm.name:
        refused.append(f"spec.training.algorithm was {was} and is now {training.algorithm.name}")
    if not refused and training.total_steps < steps_done:
        refused.append(f"spec.training.steps is {training.steps}, below the {steps_done} already done")
    if training.rounds != before.rounds and (effect := _effect_of_length(training)):
        diverging.append(f"spec.training.steps was {before.steps} and is now {training.steps}, so {effect}")
    return Changes(
        refusal=f"the job does not fit the checkpoint at step {steps_done}: {'; '.join(refused)}" if refused else None,
        divergence=f"the job changed at step {steps_done}, so it differs from a straight run: {'; '.join(diverging)}"
        if diverging
        else None,
    )


def _effect_of_length(training: Training) -> str | None:
    """Why the rounds that are done would have gone otherwise with this many steps."""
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
        yield path, f"spec.training.{path} was {_shown(old)} and is now {_shown(new)}"


def _shown(value: Any) -> str:
    text = "not set" if value is None else json.dumps(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
