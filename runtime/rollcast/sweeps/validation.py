"""Turns a plain document into a TrainingSweep, or lists every mistake in it, before any trial has run."""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from random import Random

from pydantic import ValidationError

from rollcast.spec.paths import has_value, is_within, split_dotted, without_nulls
from rollcast.spec.problems import FieldPath, JobError, Problem, explain, refusal
from rollcast.spec.rules import RULES
from rollcast.spec.sweep import MAX_STAGES, MAX_TRIALS, Parameter, Strategy, SweepSpec, TrainingSweep
from rollcast.spec.validation import parse_job, warnings
from rollcast.sweeps.space import Dimension, Space
from rollcast.sweeps.strategies import changeable, pauses, planned_candidates
from rollcast.sweeps.trial_jobs import job_with

BUILT_IN_METRICS = (
    *("evalReturn", "meanReturn", "episodeLength", "episodes", "steps", "updates", "evalSteps", "gradientSteps"),
    *("policyLoss", "valueLoss", "entropy", "approximateKl", "clipFraction", "explainedVariance", "gradientNorm"),
    *("actionStd", "meanQ", "epsilon", "entropyCoefficient", "learningRate", "minibatches"),
)
_SET_BY_THE_SWEEP = ("training.stopAtSteps", "training.statusMetric", "suspend")
_NOT_WITH_PAUSES = ("training.fork", "training.evaluation.stopAtReturn")
_NEVER_VARIED = (*_SET_BY_THE_SWEEP, "storage", "tracking", "code")


def parse_sweep(document: object) -> TrainingSweep:
    """Validates a document from a file or the API server. Raises JobError with the mistakes in it."""
    if not isinstance(document, dict):
        raise refusal("a sweep is a mapping with apiVersion, kind, metadata and spec")
    document = without_nulls({key: value for key, value in document.items() if key != "status"})
    spec = document.get("spec") if isinstance(document.get("spec"), dict) else {}
    problems = [_below_job(problem) for rule in RULES for problem in rule.problems(spec.get("job"))]
    try:
        sweep = TrainingSweep.model_validate(document)
    except ValidationError as error:
        raise JobError([*(explain(one, root=TrainingSweep) for one in error.errors()), *problems]) from None
    # Each of these checks counts on those before it.
    for check in (_shape_problems, _size_problems, _parameter_problems):
        if problems := problems or list(check(sweep)):
            raise JobError(problems)
    return sweep


def sweep_warnings(sweep: TrainingSweep) -> list[str]:
    """Returns a sentence for each setting that is allowed but is probably not what the user meant."""
    spec, space = sweep.spec, Space(sweep.spec.parameters)
    found = _warnings_of_all_trials(sweep, space)
    for dimension in space.dimensions:
        if spec.strategy.pbt and not changeable(spec, dimension):
            found.append(f"{dimension.path} cannot change during a run, so each fork keeps its parent's value")
    if (spec.strategy.pbt or spec.strategy.halving) and not pauses(spec):
        found.append(f"{spec.strategy.name} never compares the trials before their end, so it acts like random")
    if (settings := spec.strategy.random or spec.strategy.halving) and settings.trials > space.size:
        found.append(f"the parameters have only {space.size:.0f} combinations, so each is tried once")
    if spec.seed and spec.strategy.grid:
        found.append("spec.seed has no effect, because grid draws nothing at random; for the trials' seeds, set seeds")
    if spec.seeds and spec.job.training and spec.job.training.seed not in (0, *spec.seeds):
        found.append("spec.job.training.seed has no effect, because the sweep has seeds")
    if spec.job.active_deadline_seconds:
        found.append("activeDeadlineSeconds fails the trials that happen to be slow, which can change the winner")
    if spec.job.training and spec.job.training.mode == "async":
        found.append("the job is in async mode, so another run of the sweep may have another winner")
    return found


def _warnings_of_all_trials(sweep: TrainingSweep, space: Space) -> list[str]:
    """Returns the warnings that a few random candidates all have, so that no other parameter's value removes them."""
    lists = []
    for point in space.draw(16, Random(0)):
        with suppress(JobError):
            lists.append(warnings(job_with(sweep, space.values(point))))
    # A parameter's own value may be the default, which is never warned of.
    varied = tuple(f"spec.{one.path} has no effect" for one in space.dimensions if len(space.dimensions) == 1)
    every = dict.fromkeys(text for texts in lists for text in texts)
    return [text for text in every if text.startswith(varied) or all(text in texts for texts in lists)]


def _below_job(problem: Problem) -> Problem:
    return replace(problem, path=("spec", "job", *problem.path[1:]))


def _shape_problems(sweep: TrainingSweep) -> Iterator[Problem]:
    spec = sweep.spec
    if sum(settings is not None for _, settings in spec.strategy) != 1:
        names = ", ".join(Strategy.model_fields)
        yield Problem(("spec", "strategy"), f"needs exactly one of {names}, as in {{random: {{}}}}")
        return
    if spec.job.training is None or spec.job.learner.command:
        yield Problem(("spec", "job"), "needs training, and the built-in learner")
        return
    try:
        given = parse_job(sweep.job.document()).spec.document(defaults=False)
    except JobError as error:
        yield from map(_below_job, error.problems)
        return
    for path, why in _excluded_fields(spec).items():
        if has_value(given, path):
            yield Problem(("spec", "job", *path.split(".")), why)
    if spec.seeds and len(set(spec.seeds)) < len(spec.seeds):
        yield Problem(("spec", "seeds"), "has a seed twice")
    if not spec.parameters and not spec.strategy.grid:
        yield Problem(("spec", "parameters"), f"is empty, so {spec.strategy.name} has nothing to choose")
    yield from _objective_problems(spec)
    for path, parameter in spec.parameters.items():
        if message := _path_problem(spec, path) or _range_problem(spec, path, parameter):
            yield Problem(("spec", "parameters", path), message)
    for inner, outer in permutations(spec.parameters, 2):
        if is_within(".".join(split_dotted(inner)), ".".join(split_dotted(outer))):
            yield Problem(("spec", "parameters", inner), f"overlaps the parameter {outer}")


def _excluded_fields(spec: SweepSpec) -> dict[str, str]:
    excluded = dict.fromkeys(_SET_BY_THE_SWEEP, "is set by the sweep itself")
    if spec.strategy.pbt or spec.strategy.halving:
        excluded |= dict.fromkeys(_NOT_WITH_PAUSES, f"does not go with {spec.strategy.name}")
    return excluded | ({"training.changes": "does not go with pbt"} if spec.strategy.pbt else {})


def _objective_problems(spec: SweepSpec) -> Iterator[Problem]:
    assert spec.job.training
    metric, where = spec.objective.metric, ("spec", "objective", "metric")
    own_algorithm = spec.job.training.algorithm.settings.user_class or "training.algorithm" in spec.parameters
    if metric in ("seconds", "stepsPerSecond"):
        yield Problem(where, "depends on the clock, so the winner could not be repeated")
    elif not (metric in BUILT_IN_METRICS or metric.startswith(("info/", "agentReturns/", "league/")) or own_algorithm):
        close = difflib.get_close_matches(metric, BUILT_IN_METRICS, n=1)
        advice = (
            f"did you mean {close[0]}?" if close else f"for a number in the environment's info, write info/{metric}"
        )
        yield Problem(where, f"unknown metric; {advice}")


def _path_problem(spec: SweepSpec, path: str) -> str | None:
    if not split_dotted(path) or len(path) > 253:
        return "should be a path of at most 253 characters, such as training.algorithm.ppo.learningRate"
    if path.startswith(("spec.", "job.")):
        return f"should be a path below job, such as {path.removeprefix('spec.').removeprefix('job.')}"
    if path == "training.seed" and spec.seeds:
        return "does not go with seeds"
    fixed = [*_NEVER_VARIED, *_excluded_fields(spec), *(["training.steps"] if pauses(spec) else [])]
    if any(is_within(path, field) for field in fixed) or path == "training":
        return f"cannot be varied in a {spec.strategy.name} sweep"
    return None


def _range_problem(spec: SweepSpec, path: str, parameter: Parameter) -> str | None:
    low, high = parameter.min, parameter.max
    if parameter.values:
        extra = low is not None or high is not None or parameter.log or parameter.integer
        return "has values, so it takes no min, max, log or integer" if extra else None
    if low is None or high is None:
        return "needs either values, or min and max"
    if spec.strategy.grid:
        return "needs values, because the strategy is grid. For a range, use another, such as {random: {trials: 10}}"
    if low >= high:
        return f"has min {low:g}, which should be below its max, {high:g}"
    if parameter.log and low <= 0:
        return f"has min {low:g}, but a log range must be above 0"
    if Dimension.of(path, parameter).integer and not (float(low).is_integer() and float(high).is_integer()):
        return "takes whole numbers, so its min and max should be whole too"
    return None


def _parameter_problems(sweep: TrainingSweep) -> Iterator[Problem]:
    """Tries each parameter's values, or the ends of its range, in the job."""
    for dimension in Space(sweep.spec.parameters).dimensions:
        where: FieldPath = ("spec", "parameters", dimension.path)
        try:
            for value in _values_to_try(dimension):
                job_with(sweep, {dimension.path: value})
        except JobError as error:
            for problem in error.problems:
                path = [str(part) for part in problem.path[problem.path[:1] == ("spec",) :]]
                same = path == split_dotted(dimension.path)
                yield Problem(where, problem.message if same else f"{'.'.join(path)}: {problem.message}")


def _values_to_try(dimension: Dimension) -> list[object]:
    return dimension.values or [dimension.value(dimension.low), dimension.value(dimension.high)]


def _size_problems(sweep: TrainingSweep) -> Iterator[Problem]:
    spec = sweep.spec
    assert spec.job.training
    if spec.strategy.pbt and spec.strategy.pbt.every_steps < (round_steps := spec.job.training.round_steps):
        message = f"is less than one round, of {round_steps:,} steps, so some forks would never train"
        yield Problem(("spec", "strategy", "pbt", "everySteps"), message)
    elif len(pauses(spec)) > MAX_STAGES:
        message = f"makes {len(pauses(spec)):,} comparisons, above the limit of {MAX_STAGES:,}"
        yield Problem(("spec", "strategy", "pbt", "everySteps"), message)
    elif (trials := planned_candidates(spec, Space(spec.parameters)) * len(spec.seeds or [0])) > MAX_TRIALS:
        yield Problem(
            ("spec",), f"has {trials:,} trials, counting each seed and fork, above the limit of {MAX_TRIALS:,}"
        )
