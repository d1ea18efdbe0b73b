"""Turns a plain document into a TrainingJob, or lists every mistake in it."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from rollcast.spec.algorithms import ALGORITHMS
from rollcast.spec.job import JobSpec, TrainingJob
from rollcast.spec.problems import JobError, Problem, explain, refusal
from rollcast.spec.training import MAX_ROUND_STEPS, Training

ROLES = ("learner", "actor", "evaluator")
NEW_CLAIM_FIELDS = ("size", "storageClassName", "accessMode")
ONE_LEARNER = {
    "learner.command": "only the built-in learners form a group",
    **{f"training.algorithm.{name}": why for name, cls in ALGORITHMS.items() if (why := cls.single_learner_reason)},
    "encryption": "torch.distributed does not encrypt gradients",
}
LSTM_ALGORITHMS = [name for name, settings in ALGORITHMS.items() if settings.supports_lstm]
SYNC_ONLY_ALGORITHMS = [name for name, settings in ALGORITHMS.items() if not settings.supports_async]
LSTM_RULE = f"is for {', '.join(LSTM_ALGORITHMS)}"
ASYNC_RULE = f"async is for {', '.join(name for name, settings in ALGORITHMS.items() if settings.supports_async)}"
_ASYNC_FIELDS = ("maxPolicyLag", "maxQueueBytes", "modelDistribution")


def parse_job(document: object) -> TrainingJob:
    """The job in `document`, which a job file or the API server gave. Raises JobError."""
    if not isinstance(document, dict):
        raise refusal("a job is a mapping with apiVersion, kind, metadata and spec")
    document = _without_nulls({key: value for key, value in document.items() if key != "status"})
    problems = list(_conflicts(document.get("spec")))
    try:
        job = TrainingJob.model_validate(document)
    except ValidationError as error:
        raise JobError([*map(explain, error.errors()), *problems]) from None
    if problems:
        raise JobError(problems)
    return job


def warnings(job: TrainingJob) -> list[str]:
    """What is allowed, but probably not meant."""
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
    return found


def _without_nulls(value: Any) -> Any:
    """The API server reads a null field as one left out. In `kwargs` and `config`, null is a value."""
    if isinstance(value, dict):
        return {k: v if k in ("kwargs", "config") else _without_nulls(v) for k, v in value.items() if v is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _at(value: Any, *path: str, default: Any = None) -> Any:
    for key in path:
        if not isinstance(value, dict) or key not in value:
            return default
        value = value[key]
    return value


def _conflicts(spec: Any) -> Iterator[Problem]:
    """Rules that span fields. They read the raw document, so that they are reported along with other mistakes."""
    if not isinstance(spec, dict):
        return
    defaults = JobSpec()
    replicas = {role: _at(spec, role, "replicas", default=getattr(defaults, role).replicas) for role in ROLES}
    for role in ROLES:
        if "training" not in spec and replicas[role] != 0 and _at(spec, role, "command") is None:
            yield Problem(("spec", role, "command"), "is required, because the job has no spec.training")
        variables = _at(spec, role, "env")
        for index, variable in enumerate(variables if isinstance(variables, list) else []):
            name = str(_at(variable, "name"))
            if name == "COMPONENT_NAME" or name.startswith("ROLLCAST_"):
                yield Problem(("spec", role, "env", index, "name"), f"{name} is reserved: Rollcast sets it")

    actors, minimal = replicas["actor"], _at(spec, "faultTolerance", "minimalPeers", default=1)
    if actors == 0 and "training" in spec:
        yield Problem(("spec", "actor", "replicas"), "should be at least 1 in a job with spec.training")
    elif isinstance(actors, int) and isinstance(minimal, int) and minimal > max(actors, 1):
        yield Problem(("spec", "faultTolerance", "minimalPeers"), f"is {minimal}, above spec.actor.replicas ({actors})")

    if isinstance(replicas["learner"], int) and replicas["learner"] > 1:
        for path, reason in ONE_LEARNER.items():
            if _at(spec, *path.split("."), default="none") != "none":
                yield Problem(("spec", "learner", "replicas"), f"should be 1 with {path}: {reason}")

    if _at(spec, "storage", "url") is not None and "training" not in spec:
        yield Problem(("spec", "storage", "url"), "needs spec.training: only the built-in learner writes to it")
    yield from _storage_conflicts(_at(spec, "storage"))
    for path, message in _training_conflicts(spec.get("training")):
        yield Problem(("spec", "training", *filter(None, path.split("."))), message)


def _training_conflicts(training: Any) -> Iterator[tuple[str, str]]:
    env, algorithm, clip, evaluation = (_at(training, key) for key in ("env", "algorithm", "rewardClip", "evaluation"))
    if isinstance(env, dict) and ("id" in env) == ("factory" in env):
        yield "env", "needs exactly one of id and factory"
    if _at(env, "batched") is True and _at(env, "freshEachEpisode") is True:
        yield "env.freshEachEpisode", "does not go with batched: a batch's environments cannot be built one at a time"
    recurrent = _at(training, "network", "lstm") is not None
    if recurrent and isinstance(algorithm, dict) and not algorithm.keys() & LSTM_ALGORITHMS:
        yield "network.lstm", LSTM_RULE
    if _at(training, "network", "custom") is not None:
        for name in {"convolutions", "imageFeatures"} & training["network"].keys():
            yield f"network.{name}", "is for the built-in network, so it does not go with custom"
    if isinstance(algorithm, dict) and sum(name in algorithm for name in ALGORITHMS) != 1:
        yield "algorithm", f"needs exactly one of {', '.join(ALGORITHMS)}"
    if _at(training, "mode") == "async":
        for name in SYNC_ONLY_ALGORITHMS:
            if _at(algorithm, name) is not None:
                yield "mode", f"{ASYNC_RULE}; {name} overlaps collecting and learning with policyLag: 1"
        if _at(training, "policyLag") == 1:
            yield "policyLag", "is for sync mode; async has maxPolicyLag"
    elif _at(evaluation, "everySeconds") is not None:
        yield "evaluation.everySeconds", "is for async mode: a sync job's result must not depend on the clock"
    if isinstance(evaluation, dict) and not evaluation.keys() & {"everySteps", "everySeconds"}:
        yield "evaluation", "needs everySteps, or in async mode everySeconds"
    if isinstance(clip, dict):
        low, high = clip.get("min"), clip.get("max")
        if (clip.get("sign") is True) == (low is not None or high is not None):
            yield "rewardClip", "needs either sign: true, or min or max"
        elif isinstance(low, int | float) and isinstance(high, int | float) and low > high:
            yield "rewardClip", "has min above max"
    size = 1
    for field in map(Training.model_fields.__getitem__, ("shards", "envs_per_shard", "rollout_steps")):
        factor = _at(training, str(field.alias), default=field.default)
        size *= factor if isinstance(factor, int) and factor > 0 else 1
    if size > MAX_ROUND_STEPS:
        yield "", f"shards x envsPerShard x rolloutSteps is above {MAX_ROUND_STEPS:,}"


def _storage_conflicts(storage: Any) -> Iterator[Problem]:
    if _at(storage, "url") is not None:
        for field in (*NEW_CLAIM_FIELDS, "deleteWithJob", "claimName", "folder"):
            if storage.get(field, False) is not False:
                yield Problem(("spec", "storage", field), "is for a claim, so it does not go with url")
    elif _at(storage, "credentialsSecret") is not None:
        yield Problem(("spec", "storage", "credentialsSecret"), "needs url")
    elif _at(storage, "claimName") is not None:
        for field in (*NEW_CLAIM_FIELDS, "deleteWithJob"):
            if storage.get(field, False) is not False:
                yield Problem(("spec", "storage", field), "is for a new claim, so it does not go with claimName")
    elif _at(storage, "folder") is not None:
        yield Problem(("spec", "storage", "folder"), "needs claimName, the claim that holds the folder")
