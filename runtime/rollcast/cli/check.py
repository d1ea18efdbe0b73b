"""`rollcast check`: tests whether an environment is deterministic."""

import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rollcast.cli.common import EXIT_FAILED, JobFile, Overrides, fail, read_job
from rollcast.cli.env_options import Episodes, MaxSteps, running_user_code
from rollcast.extras import require
from rollcast.spec.code_files import config_map_of, files_of
from rollcast.spec.job import TrainingJob

if TYPE_CHECKING:
    pass


def check(
    job_file: JobFile, overrides: Overrides = None, episodes: Episodes = 50, max_episode_steps: MaxSteps = 1000
) -> None:
    """Test whether a job's environment is deterministic, which exact recovery from a failure needs."""
    job = read_job(job_file, overrides)
    if (training := job.spec.training) is None:
        fail(f"{job_file} has no spec.training, and so no environment to check")
    require("train", "gymnasium")
    from rollcast.envs.determinism import check_determinism
    from rollcast.envs.factory import EnvConfig

    env_config = EnvConfig(**training.env.model_dump())
    with _in_working_directory(job, job_file), running_user_code():
        found = check_determinism(env_config, seed=training.seed, episodes=episodes, max_steps=max_episode_steps)
    if found.nondeterministic:
        fail(
            f"{found.nondeterministic} of {episodes} episodes differ between new environments "
            "with the same seed and actions. "
            f"{env_config} has randomness that reset(seed) does not set: draw it from self.np_random",
            EXIT_FAILED,
        )
    if found.history_dependent and not env_config.fresh_each_episode:
        fail(
            f"{found.history_dependent} of {episodes} episodes depend on the ones before them. "
            f"{env_config} keeps state through reset(): set spec.training.env.freshEachEpisode to true",
            EXIT_FAILED,
        )
    print(f"{env_config} is deterministic in all {episodes} episodes")


@contextmanager
def _in_working_directory(job: TrainingJob, job_file: Path) -> Iterator[None]:
    """Changes to a folder with the same files as the working directory of the job's components."""
    config_map = config_map_of(job, job_file)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch if config_map else job_file.absolute().parent):
        for name, data in files_of(config_map).items() if config_map else ():
            Path(scratch, name).write_bytes(data)
        yield
