"""Turns a plain document into a TrainingJob, or lists every mistake in it."""

from typing import Any

from pydantic import ValidationError

from rollcast.spec.algorithms import OffPolicySettings, OnPolicySettings
from rollcast.spec.job import TrainingJob
from rollcast.spec.problems import JobError, explain, refusal
from rollcast.spec.rules import RULES
from rollcast.spec.training import Training

_ASYNC_FIELDS = ("maxPolicyLag", "maxQueueBytes", "modelDistribution")


def parse_job(document: object) -> TrainingJob:
    """Validates a document from a job file or the API server. Raises JobError with every mistake in it."""
    if not isinstance(document, dict):
        raise refusal("a job is a mapping with apiVersion, kind, metadata and spec")
    document = _without_nulls({key: value for key, value in document.items() if key != "status"})
    problems = [problem for rule in RULES for problem in rule.problems(document.get("spec"))]
    try:
        job = TrainingJob.model_validate(document)
    except ValidationError as error:
        raise JobError([*map(explain, error.errors()), *problems]) from None
    if problems:
        raise JobError(problems)
    return job


def warnings(job: TrainingJob) -> list[str]:
    """Returns a sentence for each setting that is allowed but is probably not what the user meant."""
    training, found = job.spec.training, []
    if training and job.spec.actor.replicas > training.shards:
        found.append(
            f"spec.actor.replicas is {job.spec.actor.replicas} but there are only {training.shards} shards, "
            "so some actors will idle; raise spec.training.shards"
        )
    if training:
        busy, field = training.algorithm.settings.max_busy_learners(training.shards)
        if job.spec.learner.replicas > busy:
            found.append(f"some learners will idle, because there are more of them than {field} ({busy})")
    if training and job.spec.evaluator.replicas and not training.evaluation:
        found.append("evaluators will idle, because spec.training.evaluation is not set")
    for wrapper in training.env.wrappers if training else ():
        if wrapper.name.endswith(("NormalizeObservation", "NormalizeReward")):
            found.append(f"{wrapper.name}'s statistics are not saved with the policy; use spec.training.normalize")
    if training and training.mode == "sync":
        given = training.model_dump(by_alias=True, exclude_defaults=True)
        found += [f"spec.training.{field} has no effect in sync mode" for field in _ASYNC_FIELDS if field in given]
    return found + (_ignored_settings(training) if training else [])


def _ignored_settings(training: Training) -> list[str]:
    """Names the settings that have no effect whatever the environment is."""
    settings, given = training.algorithm.settings, training.document(defaults=False)
    unused = {f"algorithm.{training.algorithm.name}.{name}": why for name, why in settings.unused_fields().items()}
    if not isinstance(settings, OnPolicySettings):
        unused["network.actionScaling"] = f"{training.algorithm.name} has no Gaussian policy"
    if not training.network.hidden:
        unused["network.activation"] = "network.hidden is empty"
    if not training.normalize.rewards:
        unused["normalize.rewardLimit"] = "normalize.rewards is false"
    if training.mode == "async" and training.inference == "remote":
        unused["modelDistribution"] = "actors get no weights with remote inference"
    found = [
        f"spec.training.{path} has no effect, because {why}" for path, why in unused.items() if _is_given(given, path)
    ]
    if isinstance(settings, OffPolicySettings) and settings.learning_starts >= training.total_steps:
        found.append(
            f"the policy will learn nothing, because learningStarts ({settings.learning_starts:,}) is not below "
            f"spec.training.steps ({training.steps:,})"
        )
    return found


def _is_given(document: Any, path: str) -> bool:
    for key in path.split("."):
        if key not in document:
            return False
        document = document[key]
    return True


def _without_nulls(value: Any) -> Any:
    """The API server reads a null field as one left out. In `kwargs` and `config`, null is a value."""
    if isinstance(value, dict):
        return {k: v if k in ("kwargs", "config") else _without_nulls(v) for k, v in value.items() if v is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
