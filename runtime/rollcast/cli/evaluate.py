"""`rollcast evaluate`: scores a trained policy in this process."""

import json
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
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
) -> None:
    """Run a trained policy, and print its mean return."""
    require("lite", "gymnasium")
    with pinned(_arithmetic_of(location)) as warning:
        from rollcast.policies.evaluation import evaluate_policy

        if warning:
            warn(warning)
        weights, env_config = open_policy(location, best=best, at=at)
        env_config = _changed_env(env_config, overrides) if overrides else env_config
        if sample and weights.spec.action_head == "epsilon_greedy":
            warn(f"--sample has no effect, because {weights.spec.algorithm} has no distribution to sample from")
        with _video_recording(video, env_config) as (env_config, record_frame), running_user_code():
            limits = {"seed": seed, "episodes": episodes, "max_steps": max_episode_steps}
            results = evaluate_policy(weights, env_config, sample=sample, on_step=record_frame, **limits)
    returns = [result.mean_return for result in results]
    mean, std = statistics.fmean(returns), statistics.pstdev(returns)
    agents = () if weights.spec.env_spec.single_agent else weights.spec.env_spec.agents
    by_agent = {agent: [result.returns[agent] for result in results if agent in result.returns] for agent in agents}
    agent_means = {agent: statistics.fmean(values) for agent, values in by_agent.items() if values}
    if as_json:
        score = {"meanReturn": mean, "stdReturn": std, "episodes": episodes, **_by_episode(results)}
        print(json.dumps({**score, "agentReturns": agent_means} if agent_means else score))
    else:
        print(f"Mean return {format_metric(mean)} +/- {format_metric(std)} over {episodes} episode(s) of {env_config}")
        for agent, value in agent_means.items():
            print(f"  {agent}: {format_metric(value)}")
        if video:
            print(f"Video: {video}")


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
