"""`rollcast evaluate`: scores a trained policy in this process."""

import json
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollcast.arithmetic import pinned
from rollcast.cli.common import At, Best, RunLocation, atomic_file, fail, open_policy
from rollcast.cli.env_options import Episodes, MaxSteps, running_user_code
from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.imports import without_users_folders
from rollcast.launcher.console import format_metric, warn
from rollcast.spec.env import Env
from rollcast.spec.loader import job_from, load_job
from rollcast.spec.problems import JobError
from rollcast.storage import filenames
from rollcast.storage.bucket import local_file, run_folder_of

if TYPE_CHECKING:
    from rollcast.envs.episodes import EpisodeResult
    from rollcast.envs.factory import EnvConfig
    from rollcast.policies.matches import Opponent
    from rollcast.policies.weights import PolicyWeights


def evaluate(
    location: RunLocation,
    best: Best = False,
    episodes: Episodes = 10,
    seed: Annotated[int, typer.Option(metavar="S", min=0, help="The seed from which the episodes' seeds derive.")] = 0,
    max_episode_steps: MaxSteps = 100_000,
    as_json: Annotated[bool, typer.Option("--json", help="Print the mean and each episode's results as JSON.")] = False,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record the episodes in this .mp4, .webm or .gif file.")
    ] = None,
    at: At = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="Sample the actions, with random numbers from --seed.")
    ] = False,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PATH=VALUE", help="Change the environment, as in env.kwargs.g=5. Repeatable."),
    ] = None,
    opponent_names: Annotated[
        list[str] | None,
        typer.Option(
            "--opponent",
            metavar="NAME",
            help="Play against random, past, module:Class or a policy, in each seat in turn. Repeatable.",
        ),
    ] = None,
) -> None:
    """Run a trained policy, and print its mean return."""
    require("lite", "gymnasium")
    with pinned(_arithmetic_of(location)) as warning:
        from rollcast.policies.evaluation import evaluate_policy
        from rollcast.policies.matches import scored_episodes, summarize

        if warning:
            warn(warning)
        weights, env_config = open_policy(location, best=best, at=at)
        env_config = _changed_env(env_config, overrides) if overrides else env_config
        if sample and weights.spec.action_head in ("epsilon_greedy", "deterministic"):
            warn(f"--sample has no effect, because {weights.spec.algorithm} has no distribution to sample from")
        opponents = _opponents(opponent_names or [], location, weights)
        with _video_recording(video, env_config) as (env_config, record_frame), running_user_code():
            limits: dict[str, Any] = {"seed": seed, "episodes": episodes, "max_steps": max_episode_steps}
            play = partial(evaluate_policy, weights, env_config, sample=sample, on_step=record_frame, **limits)
            played = [play(opponent=opponent) for opponent in opponents]
            results = scored_episodes(opponents, played) or play()
    matches = {one.name: summarize(own, weights.spec.env_spec) for one, own in zip(opponents, played, strict=True)}
    returns = [result.mean_return for result in results]
    mean, std = statistics.fmean(returns), statistics.pstdev(returns)
    by_agent = {
        agent: [one.returns[agent] for one in results if agent in one.returns and (agent in one.scored or not matches)]
        for agent in (() if weights.spec.env_spec.single_agent else weights.spec.env_spec.agents)
    }
    agent_means = {agent: statistics.fmean(values) for agent, values in by_agent.items() if values}
    if as_json:
        score = {"meanReturn": mean, "stdReturn": std, "episodes": len(results), **_by_episode(results)}
        score |= {"opponents": {name: match.document() for name, match in matches.items()}} if matches else {}
        print(json.dumps({**score, "agentReturns": agent_means} if agent_means else score))
    else:
        spread = f"{format_metric(mean)} +/- {format_metric(std)}"
        print(f"Mean return {spread} over {len(results)} episode(s) of {env_config}")
        for agent, value in agent_means.items():
            print(f"  {agent}: {format_metric(value)}")
        for name, match in matches.items():
            outcomes = f"{match.wins} won, {match.draws} drawn, {match.losses} lost"
            print(f"Against {name}: {outcomes}, mean return {format_metric(match.mean_return)}")
        if len(agent_means) > 1 and not (matches or any(returns)):
            print("The agents' returns cancel out. To score the policy in a game, try --opponent random.")
        if video:
            print(f"Video: {video}")


def _opponents(names: list[str], location: str, weights: "PolicyWeights") -> "list[Opponent]":
    from rollcast.policies.matches import PAST, check_opponent
    from rollcast.policies.opponents import find_opponent, past_opponents
    from rollcast.storage.envelope import DamagedError

    found = []
    try:
        for name in dict.fromkeys(names):
            check_opponent(opponent := find_opponent(name), weights.spec.env_spec)
            found += past_opponents(location, weights) if name == PAST else [opponent]
    except (UnfixableError, OSError, DamagedError) as error:
        fail(f"--opponent: {error}")
    return found


def _by_episode(results: "list[EpisodeResult]") -> dict[str, list[Any]]:
    return {
        "returns": [result.mean_return for result in results],
        "lengths": [result.length for result in results],
        "info": [result.info for result in results],
    }


def _changed_env(env_config: "EnvConfig", overrides: list[str]) -> "EnvConfig":
    """Applies `--set` by the rules of `evaluation.env`: another id or factory starts without the old kwargs."""
    changes = [re.sub(r"^(spec\.)?(training\.)?(evaluation\.)?", "", override) for override in overrides]
    for override, change in zip(overrides, changes, strict=True):
        if not re.match(r"env[.=]", change):
            fail(f"--set {override}: only the environment can be changed here, as in env.kwargs.NAME=VALUE")
    env = {Env.model_fields[name].alias: value for name, value in asdict(env_config).items()}
    if any(re.match(r"env\.(id|factory)=", change) for change in changes):
        env |= dict.fromkeys(("id", "factory", "kwargs"))
    try:
        training = job_from({"training": {"env": env, "steps": 1, "algorithm": {"ppo": {}}}}, changes).spec.training
    except JobError as error:
        fail(f"--set: {str(error).replace('spec.training.', '')}")
    assert training
    return type(env_config)(**training.env.model_dump())


def _arithmetic_of(location: str) -> str:
    """Returns the setting of the job that trained the policy, or the default if no job file lies beside it."""
    with suppress(OSError, JobError, UnfixableError), local_file(run_folder_of(location), filenames.JOB) as path:
        if training := load_job(path).spec.training:
            return training.arithmetic
    return "auto"


@contextmanager
def _video_recording(
    video: Path | None, env_config: "EnvConfig"
) -> "Iterator[tuple[EnvConfig, Callable[[Any], None]]]":
    """Yields the settings of an environment that renders, and a function that records one frame of it."""
    if video is None:
        yield env_config, lambda _: None
        return
    require("video", "imageio_ffmpeg")
    with without_users_folders():
        from rollcast.envs.video import FORMATS, VideoRecorder

    if video.suffix.lower() not in FORMATS:
        fail(f"--video should end in {', '.join(FORMATS)}")
    env_config = replace(env_config, kwargs=env_config.kwargs | {"render_mode": "rgb_array"})
    with atomic_file(video) as temporary, closing(VideoRecorder(temporary, env_config)) as recorder:
        yield env_config, recorder.capture
