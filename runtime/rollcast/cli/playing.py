"""The commands that play an environment in this process."""

import json
import statistics
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, closing, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollcast.cli.common import EXIT_FAILED, Best, JobFile, Overrides, RunLocation, fail, new_file, read_job, read_team
from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.imports import without_users_folders
from rollcast.spec.code_files import config_map_of, files_of
from rollcast.spec.job import TrainingJob

if TYPE_CHECKING:
    from rollcast.envs.factory import EnvConfig

Episodes = Annotated[int, typer.Option(metavar="N", min=1, help="How many episodes to play.")]
MaxSteps = Annotated[int, typer.Option(metavar="N", min=1, help="An episode is cut off after this many steps.")]


def evaluate(
    location: RunLocation,
    best: Best = False,
    episodes: Episodes = 10,
    seed: Annotated[int, typer.Option(metavar="S", min=0, help="The episodes' seeds derive from this.")] = 0,
    max_episode_steps: MaxSteps = 100_000,
    as_json: Annotated[bool, typer.Option("--json", help="Print meanReturn, stdReturn and episodes as JSON.")] = False,
    video: Annotated[Path | None, typer.Option(metavar="FILE", help="Film them, as .mp4, .webm or .gif.")] = None,
) -> None:
    """Play a trained policy, deterministically, and print its mean return."""
    require("train", "gymnasium")
    from rollcast.envs.episodes import run_episodes
    from rollcast.envs.replayable import ReplayableEnv
    from rollcast.launcher.console import format_metric

    team, recipe = read_team(location, best=best)
    with _filming(video, recipe) as (recipe, film), _users_environment():

        def watch(stage: ReplayableEnv) -> None:
            film(stage)
            team.watch(stage)

        limits = {"seed": seed, "episodes": episodes, "max_steps": max_episode_steps}
        played = list(run_episodes(recipe, team.cast, team.decide, on_step=watch, **limits))
    returns = [outcome.mean_return for outcome in played]
    mean, spread = statistics.fmean(returns), statistics.pstdev(returns)
    own = {agent: [outcome.returns[agent] for outcome in played if agent in outcome.returns] for agent in team}
    agents = {agent: statistics.fmean(values) for agent, values in own.items() if values and not team.cast.single_agent}
    if as_json:
        score = {"meanReturn": mean, "stdReturn": spread, "episodes": episodes}
        print(json.dumps({**score, "agentReturns": agents} if agents else score))
    else:
        print(f"Mean return {format_metric(mean)} +/- {format_metric(spread)} over {episodes} episode(s) of {recipe}")
        for agent, value in agents.items():
            print(f"  {agent}: {format_metric(value)}")
        if video:
            print(f"Video: {video}")


def check(
    job_file: JobFile, overrides: Overrides = None, episodes: Episodes = 50, max_episode_steps: MaxSteps = 1000
) -> None:
    """Test whether a job's environment can be replayed, which exact recovery needs."""
    job = read_job(job_file, overrides)
    if (training := job.spec.training) is None:
        fail(f"{job_file} has no spec.training, and so no environment to check")
    require("train", "gymnasium")
    from rollcast.envs.determinism import check_determinism
    from rollcast.envs.factory import EnvConfig

    recipe = EnvConfig(**training.env.model_dump())
    with _in_working_directory(job, job_file), _users_environment():
        found = check_determinism(recipe, seed=training.seed, episodes=episodes, max_steps=max_episode_steps)
    if found.nondeterministic:
        fail(
            f"{found.nondeterministic} of {episodes} episodes differ between new environments "
            "with the same seed and actions. "
            f"{recipe} has randomness that reset(seed) does not set: draw it from self.np_random",
            EXIT_FAILED,
        )
    if found.history_dependent and not recipe.fresh_each_episode:
        fail(
            f"{found.history_dependent} of {episodes} episodes depend on the ones before them. "
            f"{recipe} keeps state through reset(): set spec.training.env.freshEachEpisode to true",
            EXIT_FAILED,
        )
    print(f"{recipe} replays exactly in all {episodes} episodes")


@contextmanager
def _in_working_directory(job: TrainingJob, job_file: Path) -> Iterator[None]:
    config_map = config_map_of(job, job_file)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch if config_map else job_file.absolute().parent):
        for name, data in files_of(config_map).items() if config_map else ():
            Path(scratch, name).write_bytes(data)
        yield


@contextmanager
def _filming(video: Path | None, recipe: "EnvConfig") -> "Iterator[tuple[EnvConfig, Callable[[Any], None]]]":
    if video is None:
        yield recipe, lambda _: None
        return
    require("video", "imageio_ffmpeg")
    with without_users_folders():
        from rollcast.envs.video import FORMATS, VideoRecorder

    if video.suffix.lower() not in FORMATS:
        fail(f"--video should end in {', '.join(FORMATS)}")
    if recipe.atari and recipe.batched and recipe.id and not (recipe.kwargs or recipe.wrappers):
        recipe = replace(recipe, batched=False)  # ALE's batches cannot render, and its single games look the same.
    recipe = replace(recipe, kwargs=recipe.kwargs | {"render_mode": "rgb_array"})
    with new_file(video) as draft, closing(VideoRecorder(draft, recipe)) as camera:
        yield recipe, camera.capture


@contextmanager
def _users_environment() -> Iterator[None]:
    """What it prints stays out of our own output."""
    from rollcast.envs.factory import import_from_working_directory

    import_from_working_directory()
    try:
        with redirect_stdout(sys.stderr):
            yield
    except UnfixableError as error:
        fail(str(error))
    except Exception as error:
        if isinstance(error, TypeError) and "render_mode" in str(error):
            fail(f"for --video, the environment should take render_mode and have render(): {error}")
        fail(f"the environment failed:\n{traceback.format_exc().strip()}", EXIT_FAILED)
