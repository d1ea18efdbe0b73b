"""The commands that play an environment in this process."""

import json
import statistics
import sys
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, JobFile, Overrides, fail, read_job
from rollcast.errors import UnfixableError
from rollcast.extras import require

Episodes = Annotated[int, typer.Option(metavar="N", min=1, help="How many episodes to play.")]
MaxSteps = Annotated[int, typer.Option(metavar="N", min=1, help="An episode is cut off after this many steps.")]


def evaluate(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, or a policy's file.")],
    best: Annotated[bool, typer.Option("--best", help="Play the best evaluated version, not the final one.")] = False,
    episodes: Episodes = 10,
    seed: Annotated[int, typer.Option(metavar="S", min=0, help="The episodes' seeds derive from this.")] = 0,
    max_episode_steps: MaxSteps = 100_000,
    as_json: Annotated[bool, typer.Option("--json", help="Print meanReturn, stdReturn and episodes as JSON.")] = False,
) -> None:
    """Play a trained policy, deterministically, and print its mean return."""
    require("train", "gymnasium")
    from rollcast.cli.progress import figure
    from rollcast.envs.episodes import play
    from rollcast.storage.sealed import DamagedError
    from rollcast.training.policy_file import read_policy

    try:
        team, recipe = read_policy(directory, best=best)
    except (OSError, DamagedError, UnfixableError) as error:
        fail(str(error))
    with _users_environment():
        played = list(play(recipe, team.cast, team.decide, seed=seed, episodes=episodes, max_steps=max_episode_steps))
    returns = [outcome.mean_return for outcome in played]
    mean, spread = statistics.fmean(returns), statistics.pstdev(returns)
    own = {agent: [outcome.returns[agent] for outcome in played if agent in outcome.returns] for agent in team}
    agents = {agent: statistics.fmean(values) for agent, values in own.items() if values and not team.cast.single}
    if as_json:
        score = {"meanReturn": mean, "stdReturn": spread, "episodes": episodes}
        print(json.dumps({**score, "agentReturns": agents} if agents else score))
    else:
        print(f"Mean return {figure(mean)} +/- {figure(spread)} over {episodes} episode(s) of {recipe}")
        for agent, value in agents.items():
            print(f"  {agent}: {figure(value)}")


def check(
    job_file: JobFile, overrides: Overrides = None, episodes: Episodes = 50, max_episode_steps: MaxSteps = 1000
) -> None:
    """Test whether a job's environment can be replayed, which exact recovery needs."""
    training = read_job(job_file, overrides).spec.training
    if training is None:
        fail(f"{job_file} has no spec.training, and so no environment to check")
    require("train", "gymnasium")
    from rollcast.envs.factory import Recipe
    from rollcast.envs.leaks import find_leaks

    recipe = Recipe(**training.env.model_dump())
    with chdir(job_file.absolute().parent), _users_environment():
        found = find_leaks(recipe, seed=training.seed, episodes=episodes, max_steps=max_episode_steps)
    if found.random:
        fail(
            f"{found.random} of {episodes} episodes differ between new environments with the same seed and actions. "
            f"{recipe} has randomness that reset(seed) does not set: draw it from self.np_random",
            EXIT_FAILED,
        )
    if found.leaking and not recipe.fresh_each_episode:
        fail(
            f"{found.leaking} of {episodes} episodes depend on the ones before them. "
            f"{recipe} keeps state through reset(): set spec.training.env.freshEachEpisode to true",
            EXIT_FAILED,
        )
    print(f"{recipe} replays exactly in all {episodes} episodes")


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
    except Exception:
        fail(f"the environment failed:\n{traceback.format_exc().strip()}", EXIT_FAILED)
