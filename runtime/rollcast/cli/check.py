"""`rollcast check`: tests whether an environment, or a whole job, is deterministic."""

import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from rollcast.arithmetic import pinned
from rollcast.cli.common import EXIT_FAILED, JobFile, Overrides, fail, read_job
from rollcast.cli.env_options import Episodes, MaxSteps, running_user_code
from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.launcher.console import warn
from rollcast.spec.code_files import config_map_of, files_of
from rollcast.spec.job import TrainingJob
from rollcast.spec.training import Training
from rollcast.storage.archives import write_files


def check(
    job_file: JobFile,
    overrides: Overrides = None,
    episodes: Episodes = 50,
    max_episode_steps: MaxSteps = 1000,
    whole_job: Annotated[
        bool,
        typer.Option(
            "--training",
            help="Also run a short job twice, once with moved shards and a restarted learner, and compare.",
        ),
    ] = False,
    rounds: Annotated[int, typer.Option(metavar="N", min=2, help="The number of rounds that --training runs.")] = 6,
) -> None:
    """Test whether a job's environment is deterministic, which exact recovery from a failure needs."""
    job = read_job(job_file, overrides)
    if (training := job.spec.training) is None:
        fail(f"{job_file} has no spec.training, and so no environment to check")
    require("lite", "gymnasium")
    with pinned(training.arithmetic), _in_working_directory(job, job_file):
        problem = _check_env(training, episodes, max_episode_steps)
        if whole_job:
            problem = "\n".join(filter(None, [problem, _check_training(job, rounds)]))
    if problem:
        fail(problem, EXIT_FAILED)


def _check_env(training: Training, episodes: int, max_steps: int) -> str | None:
    """Returns what is wrong with the environment, if anything is."""
    from rollcast.envs.determinism import check_determinism
    from rollcast.envs.factory import EnvConfig

    env_config = EnvConfig(**training.env.model_dump())
    # A job with one environment in each shard may be for a simulator that allows only one in a process.
    several = training.envs_per_shard > 1 and not env_config.batched
    with running_user_code():
        found = check_determinism(
            env_config, seed=training.seed, episodes=episodes, max_steps=max_steps, several=several
        )
    if found.nondeterministic:
        return (
            f"{found.nondeterministic} of {episodes} episodes differ between new environments "
            "with the same seed and actions. "
            f"{env_config} has randomness that reset(seed) does not set: draw it from self.np_random"
        )
    if found.history_dependent and not env_config.fresh_each_episode:
        return (
            f"{found.history_dependent} of {episodes} episodes depend on the ones before them. "
            f"{env_config} keeps state through reset(): set spec.training.env.freshEachEpisode to true"
        )
    if found.interfering:
        return (
            f"{found.interfering} of {episodes} episodes change when a second environment runs in the same process. "
            f"The instances of {env_config} share state, such as a module's or a class's variable: keep it in self"
        )
    print(f"{env_config} is deterministic in all {episodes} episodes")
    return None


def _check_training(job: TrainingJob, rounds: int) -> str | None:
    """Returns why the job is not reproducible, if it is not."""
    assert job.spec.training
    if job.spec.training.mode == "async" or job.spec.learner.command or job.spec.actor.command:
        return "--training is for the built-in learner and actors in sync mode: no other job is reproducible"
    from rollcast.launcher.launch import require_libraries
    from rollcast.launcher.training_check import check_training

    require_libraries(job)
    print(f"Training for {rounds} rounds, quietly and then with moved shards and a restarted learner", flush=True)
    try:
        with tempfile.TemporaryDirectory(prefix="rollcast-check-") as scratch:
            found = check_training(job, Path.cwd(), Path(scratch), rounds, cache(warn))
    except UnfixableError as error:
        return str(error)
    restart = f"The learner was restarted at step {found.restarted_at:,}"
    if found.difference:
        return f"the two runs first part at {found.difference}. {restart}" + (
            f". A run said: {found.reason}" if found.reason else ""
        )
    if found.reason:
        return f"the two runs agree so far, but one said that it is not reproducible: {found.reason}"
    print(f"Both runs have the same weights and metrics in all {found.steps:,} steps. {restart}")
    return None


@contextmanager
def _in_working_directory(job: TrainingJob, job_file: Path) -> Iterator[None]:
    """Changes to a folder with the same files as the working directory of the job's components."""
    config_map = config_map_of(job, job_file)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch if config_map else job_file.absolute().parent):
        if config_map:
            write_files(files_of(config_map), Path(scratch))
        yield
