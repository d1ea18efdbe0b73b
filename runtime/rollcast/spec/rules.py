"""The rules that span several fields of a job, each in CEL for the API server and in Python for everyone else.

`crd` puts the CEL into the CustomResourceDefinition, and `validation` runs the Python.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

from rollcast.spec.algorithms import ALGORITHMS
from rollcast.spec.job import JobSpec
from rollcast.spec.problems import FieldPath, Problem
from rollcast.spec.training import MAX_ROUND_STEPS, Training

ROLES = ("learner", "actor", "evaluator")
_NEW_CLAIM_FIELDS = ("size", "storageClassName", "accessMode", "deleteWithJob", "ttlSeconds")
_SINGLE_LEARNER_REASONS = {
    "learner.command": "only the built-in learners form a group",
    **{f"training.algorithm.{name}": why for name, cls in ALGORITHMS.items() if (why := cls.single_learner_reason)},
    "encryption": "torch.distributed does not encrypt gradients",
}
_LSTM_ALGORITHMS = [name for name, settings in ALGORITHMS.items() if settings.supports_lstm]
_ASYNC_ALGORITHMS = [name for name, settings in ALGORITHMS.items() if settings.supports_async]


@dataclass(frozen=True, kw_only=True)
class Rule:
    """One condition that a valid job meets, in its two forms."""

    on: str = ""
    """The dotted path, below `spec`, of the value that both forms test. `[]` stands for every item of a list."""
    cel: str | None
    """The API server's form, in which the value is `self`, with its defaults filled in."""
    holds: Callable[[Any], bool]
    """The Python form. It gets the value as the file has it, with no defaults and perhaps with fields of wrong types,
    so that a broken rule is reported along with every other mistake."""
    message: str
    field: str = ""
    """The dotted path, below `on`, of the field that the message is about."""
    fuller_message: Callable[[Any], str] | None = None
    """What Python says in place of `message`, where it can say more."""
    value_type: type = dict
    """A value of another type is left to the job model, which refuses it."""

    def problems(self, spec: object) -> Iterator[Problem]:
        """The places in a job's unvalidated `spec` that break this rule."""
        for path, value in _values_at(spec, split_path(self.on), ("spec",)):
            if isinstance(value, self.value_type) and not self.holds(value):
                message = self.fuller_message(value) if self.fuller_message else self.message
                yield Problem((*path, *split_path(self.field)), message)


def split_path(path: str) -> list[str]:
    """The steps of a rule's path: "actor.env[].name" has actor, env, [] and name."""
    return [step for step in path.replace("[]", ".[]").split(".") if step]


def _not_with(on: str, field: str, other: str, because: str = "") -> Rule:
    """The rule that refuses `field` in a mapping that also has `other`."""
    message = f"does not go with {other}"
    return Rule(
        on=on,
        cel=f"!(has(self.{other}) && has(self.{field}))",
        holds=lambda value: not (other in value and field in value),
        field=field,
        message=message,
        fuller_message=lambda _: f"{because}, so it {message}" if because else message,
    )


def _role_rules(role: str) -> Iterator[Rule]:
    yield Rule(
        cel=f"has(self.training) || self.{role}.replicas == 0 || has(self.{role}.command)",
        holds=lambda spec: "training" in spec or _replicas(spec, role) == 0 or _has(spec, f"{role}.command"),
        field=f"{role}.command",
        message="is required, because the job has no spec.training",
    )
    yield Rule(
        on=f"{role}.env[].name",
        value_type=str,
        cel="self != 'COMPONENT_NAME' && !self.startsWith('ROLLCAST_')",
        holds=lambda name: name != "COMPONENT_NAME" and not name.startswith("ROLLCAST_"),
        message="is reserved: Rollcast sets it",
        fuller_message=lambda name: f"{name} is reserved: Rollcast sets it",
    )


def _actor_rules() -> Iterator[Rule]:
    def has_an_actor(spec: Any) -> bool:
        return bool("training" not in spec or _replicas(spec, "actor") != 0)

    def has_its_minimal_peers(spec: Any) -> bool:
        actors, minimal = _replicas(spec, "actor"), _get(spec, "faultTolerance.minimalPeers", 1)
        too_few = isinstance(actors, int) and isinstance(minimal, int) and minimal > max(actors, 1)
        return not too_few or _has(spec, "actor.autoscale")

    yield Rule(
        cel="!has(self.training) || self.actor.replicas > 0",
        holds=has_an_actor,
        field="actor.replicas",
        message="should be at least 1 in a job with spec.training",
    )
    yield Rule(
        cel="self.faultTolerance.minimalPeers == 1 || self.faultTolerance.minimalPeers <= self.actor.replicas"
        " || has(self.actor.autoscale)",
        holds=lambda spec: has_its_minimal_peers(spec) or not has_an_actor(spec),  # One message is enough.
        field="faultTolerance.minimalPeers",
        message="is above spec.actor.replicas",
        fuller_message=lambda spec: (
            f"is {spec['faultTolerance']['minimalPeers']}, above spec.actor.replicas ({_replicas(spec, 'actor')})"
        ),
    )


def _autoscale_rules() -> Iterator[Rule]:
    def in_order(low: Any, high: Any) -> bool:
        return not (isinstance(low, int) and isinstance(high, int) and low > high)

    yield Rule(
        cel="!has(self.actor.autoscale) || (has(self.training) && !has(self.learner.command))",
        holds=lambda spec: (
            not _has(spec, "actor.autoscale") or ("training" in spec and not _has(spec, "learner.command"))
        ),
        field="actor.autoscale",
        message="needs the built-in learner, which measures the rounds",
    )
    yield Rule(
        on="actor.autoscale",
        cel="self.min <= self.max",
        holds=lambda limits: in_order(limits.get("min"), limits.get("max")),
        message="has min above max",
    )
    yield Rule(
        cel="!has(self.actor.autoscale) || self.faultTolerance.minimalPeers <= self.actor.autoscale.min",
        holds=lambda spec: (
            not _has(spec, "actor.autoscale")
            or in_order(_get(spec, "faultTolerance.minimalPeers"), _get(spec, "actor.autoscale.min", 1))
        ),
        field="faultTolerance.minimalPeers",
        message="is above spec.actor.autoscale.min",
    )


def _code_rules() -> Iterator[Rule]:
    yield Rule(
        on="code",
        cel="has(self.configMap) || has(self.bundle) || has(self.requirements)",
        holds=lambda code: any(field in code for field in ("configMap", "bundle", "requirements")),
        message="needs configMap, bundle or requirements",
    )
    yield _not_with("code", "bundle", "configMap")
    yield Rule(
        on="code",
        cel="has(self.requirements) || !has(self.indexUrl)",
        holds=lambda code: "requirements" in code or "indexUrl" not in code,
        field="indexUrl",
        message="needs requirements",
    )
    yield Rule(
        on="code.bundle",
        cel="has(self.parts) != has(self.url)",
        holds=lambda bundle: ("parts" in bundle) != ("url" in bundle),
        message="needs exactly one of parts and url",
    )
    yield Rule(
        on="code.requirements[]",
        value_type=str,
        cel=None,  # The pattern refuses it too, with a message that says less.
        holds=lambda requirement: "==" in requirement,
        message="should be pinned, as name==version, so that every pod gets the same version",
    )


def _single_learner_rule(path: str, reason: str) -> Rule:
    def holds(spec: Any) -> bool:
        learners = _replicas(spec, "learner")
        return not (isinstance(learners, int) and learners > 1 and _get(spec, path, "none") != "none")

    given = "self.encryption != 'none'" if path == "encryption" else f"self.?{path.replace('.', '.?')}.hasValue()"
    return Rule(
        cel=f"self.learner.replicas == 1 || !({given})",
        holds=holds,
        field="learner.replicas",
        message=f"should be 1 with {path}: {reason}",
    )


def _storage_rules() -> Iterator[Rule]:
    def is_for_a_bucket(storage: Any) -> bool:
        """Python then skips the rules about claims, whose messages would mislead."""
        return "url" in storage or "credentialsSecret" in storage

    def excludes(other: str, field: str, message: str, *, unless: Callable[[Any], bool] = lambda _: False) -> Rule:
        given = "self.deleteWithJob" if field == "deleteWithJob" else f"has(self.{field})"
        return Rule(
            on="storage",
            # A folder needs claimName, which does not go with url, so the API server refuses that pair already.
            cel=None if field == "folder" else f"!(has(self.{other}) && {given})",
            holds=lambda storage: other not in storage or storage.get(field, False) is False or unless(storage),
            field=field,
            message=message,
        )

    yield Rule(
        cel="has(self.training) || !self.?storage.?url.hasValue()",
        holds=lambda spec: "training" in spec or not _has(spec, "storage.url"),
        field="storage.url",
        message="needs spec.training",
        fuller_message=lambda _: "needs spec.training: only the built-in learner writes to it",
    )
    yield Rule(
        on="storage",
        cel="has(self.claimName) || !has(self.folder)",
        holds=lambda storage: "claimName" in storage or "folder" not in storage or is_for_a_bucket(storage),
        field="folder",
        message="needs claimName",
        fuller_message=lambda _: "needs claimName, the claim that holds the folder",
    )
    for field in _NEW_CLAIM_FIELDS:
        message = "is for a new claim, so it does not go with claimName"
        yield excludes("claimName", field, message, unless=is_for_a_bucket)
    for field in (*_NEW_CLAIM_FIELDS, "claimName", "folder"):
        yield excludes("url", field, "is for a claim, so it does not go with url")
    yield Rule(
        on="storage",
        cel="has(self.url) || !has(self.credentialsSecret)",
        holds=lambda storage: "url" in storage or "credentialsSecret" not in storage,
        field="credentialsSecret",
        message="needs url",
    )


def _env_rules() -> Iterator[Rule]:
    yield Rule(
        on="training.env",
        cel="has(self.id) != has(self.factory)",
        holds=lambda env: ("id" in env) != ("factory" in env),
        message="needs exactly one of id and factory",
    )
    yield Rule(
        on="training.env",
        cel="!(self.batched && self.freshEachEpisode)",
        holds=lambda env: not (env.get("batched") is True and env.get("freshEachEpisode") is True),
        field="freshEachEpisode",
        message="does not go with batched",
        fuller_message=lambda _: "does not go with batched: a batch's environments cannot be built one at a time",
    )


def _network_rules() -> Iterator[Rule]:
    def can_train_an_lstm(algorithm: Any) -> bool:
        return not isinstance(algorithm, dict) or any(name in algorithm for name in _LSTM_ALGORITHMS)

    yield Rule(
        on="training",
        cel=" || ".join(["!has(self.network.lstm)", *(f"has(self.algorithm.{name})" for name in _LSTM_ALGORITHMS)]),
        holds=lambda training: not _has(training, "network.lstm") or can_train_an_lstm(training.get("algorithm")),
        field="network.lstm",
        message=f"is for {', '.join(_LSTM_ALGORITHMS)}",
    )
    for field in ("convolutions", "imageFeatures"):
        yield _not_with("training.network", field, "custom", because="is for the built-in network")


def _agent_rules() -> Iterator[Rule]:
    yield _not_with("training.agents.policies[]", "initialPolicy", "scripted")
    yield Rule(
        on="training.agents.policies[]",
        cel="!has(self.kwargs) || (has(self.scripted) && self.scripted != 'random')",
        holds=lambda policy: "kwargs" not in policy or policy.get("scripted", "random") != "random",
        field="kwargs",
        message="needs a scripted class",
    )
    yield Rule(
        on="training",
        cel="!has(self.algorithm.dqn) || (!has(self.network.criticOnly) && self.agents.critic != 'state')",
        holds=lambda training: (
            not _has(training, "algorithm.dqn")
            or not (_has(training, "network.criticOnly") or _get(training, "agents.critic") == "state")
        ),
        field="algorithm.dqn",
        message="acts with its Q network, so it does not go with network.criticOnly or agents.critic: state",
    )


def _round_size_rule() -> Rule:
    def round_steps(training: Any) -> int:
        fields = (Training.model_fields[name] for name in ("shards", "envs_per_shard", "rollout_steps"))
        factors = (training.get(field.alias, field.default) for field in fields)
        return prod(factor for factor in factors if isinstance(factor, int) and factor > 0)

    return Rule(
        on="training",
        cel=f"self.shards * self.envsPerShard * self.rolloutSteps <= {MAX_ROUND_STEPS}",
        holds=lambda training: round_steps(training) <= MAX_ROUND_STEPS,
        message=f"shards x envsPerShard x rolloutSteps is above {MAX_ROUND_STEPS:,}",
    )


def _one_algorithm_rule() -> Rule:
    return Rule(
        on="training.algorithm",
        cel=" + ".join(f"(has(self.{name}) ? 1 : 0)" for name in ALGORITHMS) + " == 1",
        holds=lambda algorithm: sum(name in algorithm for name in ALGORITHMS) == 1,
        message=f"needs exactly one of {', '.join(ALGORITHMS)}",
    )


def _mode_rules() -> Iterator[Rule]:
    def is_sync_only(name: str) -> Rule:
        message = f"async is for {', '.join(_ASYNC_ALGORITHMS)}"
        return Rule(
            on="training",
            cel=f"self.mode == 'sync' || !has(self.algorithm.{name})",
            holds=lambda training: training.get("mode") != "async" or not _has(training, f"algorithm.{name}"),
            field="mode",
            message=message,
            fuller_message=lambda _: f"{message}; {name} overlaps collecting and learning with policyLag: 1",
        )

    yield from (is_sync_only(name) for name in ALGORITHMS if name not in _ASYNC_ALGORITHMS)
    yield Rule(
        on="training",
        cel="self.mode == 'sync' || self.policyLag == 0",
        holds=lambda training: training.get("mode") != "async" or training.get("policyLag") != 1,
        field="policyLag",
        message="is for sync mode",
        fuller_message=lambda _: "is for sync mode; async has maxPolicyLag",
    )


def _evaluation_rules() -> Iterator[Rule]:
    yield Rule(
        on="training",
        cel="self.mode == 'async' || !self.?evaluation.?everySeconds.hasValue()",
        holds=lambda training: training.get("mode") == "async" or not _has(training, "evaluation.everySeconds"),
        field="evaluation.everySeconds",
        message="is for async mode",
        fuller_message=lambda _: "is for async mode: a sync job's result must not depend on the clock",
    )
    yield Rule(
        on="training.evaluation",
        cel="has(self.everySteps) || has(self.everySeconds)",
        holds=lambda evaluation: "everySteps" in evaluation or "everySeconds" in evaluation,
        message="needs everySteps, or in async mode everySeconds",
    )
    yield Rule(
        on="training.evaluation.env",
        cel="!(has(self.id) && has(self.factory))",
        holds=lambda env: not ("id" in env and "factory" in env),
        message="takes at most one of id and factory",
    )


def _tracking_rules() -> Iterator[Rule]:
    yield Rule(
        cel="!has(self.tracking) || (has(self.training) && !has(self.learner.command))",
        holds=lambda spec: "tracking" not in spec or ("training" in spec and not _has(spec, "learner.command")),
        field="tracking",
        message="needs the built-in learner",
    )
    yield Rule(
        on="tracking",
        cel="has(self.mlflow) || has(self.wandb)",
        holds=lambda tracking: "mlflow" in tracking or "wandb" in tracking,
        message="needs mlflow or wandb",
    )


def _reward_clip_rules() -> Iterator[Rule]:
    def has_sign_or_bounds(clip: Any) -> bool:
        return (clip.get("sign") is True) != ("min" in clip or "max" in clip)

    def has_ordered_bounds(clip: Any) -> bool:
        low, high = clip.get("min"), clip.get("max")
        return not (isinstance(low, int | float) and isinstance(high, int | float) and low > high)

    yield Rule(
        on="training.rewardClip",
        cel="self.sign != (has(self.min) || has(self.max))",
        holds=has_sign_or_bounds,
        message="needs either sign: true, or min or max",
    )
    yield Rule(
        on="training.rewardClip",
        cel="!has(self.min) || !has(self.max) || self.min <= self.max",
        holds=lambda clip: has_ordered_bounds(clip) or not has_sign_or_bounds(clip),  # One message is enough.
        message="has min above max",
    )


RULES = (
    *(rule for role in ROLES for rule in _role_rules(role)),
    *_actor_rules(),
    *_autoscale_rules(),
    *_code_rules(),
    *(_single_learner_rule(path, reason) for path, reason in _SINGLE_LEARNER_REASONS.items()),
    *_storage_rules(),
    *_env_rules(),
    *_network_rules(),
    *_agent_rules(),
    _one_algorithm_rule(),
    _round_size_rule(),
    *_mode_rules(),
    *_evaluation_rules(),
    *_reward_clip_rules(),
    *_tracking_rules(),
)


def _get(value: Any, path: str, default: Any = None) -> Any:
    return next((found for _, found in _values_at(value, split_path(path), ())), default)


def _has(value: Any, path: str) -> bool:
    return _get(value, path) is not None


def _replicas(spec: Any, role: str) -> Any:
    return _get(spec, f"{role}.replicas", JobSpec.model_fields[role].default.replicas)


def _values_at(value: Any, steps: list[str], path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """Each value that `steps` lead to from `value`, with its own path."""
    if not steps:
        yield path, value
    elif steps[0] == "[]":
        for index, item in enumerate(value if isinstance(value, list) else []):
            yield from _values_at(item, steps[1:], (*path, index))
    elif isinstance(value, dict) and steps[0] in value:
        yield from _values_at(value[steps[0]], steps[1:], (*path, steps[0]))
