"""Turns a plain document into a TrainingJob, or lists every mistake in it."""

from pydantic import ValidationError

from rollcast.spec.job import TrainingJob
from rollcast.spec.paths import has_value, without_nulls
from rollcast.spec.problems import JobError, Problem, explain, refusal
from rollcast.spec.rules import RULES
from rollcast.spec.timeline import Timeline
from rollcast.spec.training import Training

_ASYNC_FIELDS = ("maxPolicyLag", "maxQueueBytes", "modelDistribution")


def parse_job(document: object) -> TrainingJob:
    """Validates a document from a job file or the API server. Raises JobError with every mistake in it."""
    if not isinstance(document, dict):
        raise refusal("a job is a mapping with apiVersion, kind, metadata and spec")
    if document.get("kind") == "TrainingSweep":
        raise JobError([Problem(("kind",), "is TrainingSweep, and this needs one TrainingJob")])
    document = without_nulls({key: value for key, value in document.items() if key != "status"})
    problems = [problem for rule in RULES for problem in rule.problems(document.get("spec"))]
    try:
        job = TrainingJob.model_validate(document)
    except ValidationError as error:
        raise JobError([*map(explain, error.errors()), *problems]) from None
    if problems:
        raise JobError(problems)
    if job.spec.training:
        Timeline(job.spec.training)  # It checks `changes`, whose paths no schema can.
    return job


def warnings(job: TrainingJob) -> list[str]:
    """Returns a sentence for each setting that is allowed but is probably not what the user meant."""
    training, found = job.spec.training, []
    if training and (autoscale := job.spec.actor.autoscale):
        if autoscale.min > training.shards:
            found.append(f"spec.actor.autoscale.min is {autoscale.min} but there are only {training.shards} shards")
    elif training and job.spec.actor.replicas > training.shards:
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
    if settings.initial_action_log_std is None:
        unused["network.actionScaling"] = f"{training.algorithm.name} has no Gaussian policy"
    if not (training.network.hidden or training.network.critic_hidden):
        unused |= dict.fromkeys(("network.activation", "network.layerNorm"), "network.hidden is empty")
    if settings.action_head == "epsilon_greedy" and not getattr(settings, "dueling", False):
        unused["network.criticHidden"] = "only a dueling Q network has a critic"
    if (league := training.agents.league) and league.self_play == 1:
        unused["agents.league.sampling"] = "selfPlay is 1"
    if not training.normalize.rewards:
        unused["normalize.rewardLimit"] = "normalize.rewards is false"
    if settings.action_head in ("epsilon_greedy", "deterministic"):
        unused["evaluation.sample"] = f"{training.algorithm.name} has no distribution to sample from"
    if training.stop_at_steps and training.stop_at_steps > training.total_steps:
        unused["stopAtSteps"] = "it is above spec.training.steps"
    if training.mode == "async" and training.inference == "remote":
        unused["modelDistribution"] = "actors get no weights with remote inference"
    found = [
        f"spec.training.{path} has no effect, because {why}" for path, why in unused.items() if has_value(given, path)
    ]
    if training.changes and training.changes[-1].at_steps >= training.total_steps:
        found.append("the last of spec.training.changes has no effect, because the job ends before its atSteps")
    for policy in training.agents.policies:
        if policy.frozen and not (policy.scripted or policy.initial_policy or training.initial_policy):
            found.append(f"the policy {policy.name} is frozen but has no initialPolicy, so it keeps random weights")
    if league and league.every_steps >= training.total_steps:
        found.append("the league will have only the first version, because its everySteps is not below the job's steps")
    if (replay := settings.replay_settings) and replay.learning_starts >= training.total_steps:
        found.append(
            f"the policy will learn nothing, because learningStarts ({replay.learning_starts:,}) is not below "
            f"spec.training.steps ({training.steps:,})"
        )
    return found
