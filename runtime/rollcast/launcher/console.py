"""The short texts that the launcher and the commands print."""

import sys

from rollcast.lifecycle.status import Progress
from rollcast.spec.job import TrainingJob


def warn(message: str) -> None:
    """Prints a warning on standard error."""
    print(f"warning: {message}", file=sys.stderr)


def describe_job(job: TrainingJob, *, in_process: bool = False) -> str:
    """Returns a summary of a job, such as "PPO on CartPole-v1 for 50,000 steps, with 2 actors"."""
    spec = job.spec
    roles = [pluralize(spec.learner.replicas, "learner")] if spec.learner.replicas > 1 else []
    limits = spec.actor.autoscale
    roles.append(f"{limits.min} to {limits.max} actors" if limits else pluralize(spec.actor.replicas, "actor"))
    if spec.evaluator.replicas:
        roles.append(pluralize(spec.evaluator.replicas, "evaluator"))
    processes = f"with {' and '.join(roles).replace(' and ', ', ', len(roles) - 2)}"
    if spec.training is None:
        return f"your own programs, {processes}"
    env, algorithm = spec.training.env, spec.training.algorithm
    name = algorithm.settings.user_class or algorithm.name.upper()
    processes = "in one process" if in_process else processes
    return f"{name} on {env.id or env.factory} for {spec.training.total_steps:,} steps, {processes}"


def describe_progress(progress: Progress) -> str:
    """Returns a job's result, such as "50,176 steps, mean return 480.2". It is empty for a job without training."""
    returns = {"mean return": progress.mean_return, "evaluation return": progress.eval_return}
    parts = [f"{progress.steps:,} steps"] if progress.steps else []
    return ", ".join(parts + [f"{name} {format_metric(value)}" for name, value in returns.items() if value is not None])


def printable(text: str) -> str:
    """Replaces control characters. Those that a job's programs wrote must not reach the reader's terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def pluralize(number: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 actor" or "2 actors"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def format_metric(value: float) -> str:
    """Formats a return or another metric with one decimal, or with three significant digits if it is small or huge."""
    return f"{value:,.1f}" if 10 <= abs(value) < 1e9 else f"{value:.3g}"
