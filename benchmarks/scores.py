"""Trains jobs on several seeds, and scores each run's best policy over 100 fresh episodes.

python -m benchmarks.scores [JOB.yaml ...] [--seeds 1 2 3] [--out runs/scores] [--curves docs/curves.png]

It needs the extra `benchmarks`. A run that has finished in --out is scored again, but not trained again.
"""

import argparse
import json
import statistics
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.local_run import ROLLCAST
from rollcast.envs.episodes import run_episodes
from rollcast.envs.factory import EnvConfig, make_env
from rollcast.envs.spaces import Array
from rollcast.policies.evaluation import evaluate_policy
from rollcast.policies.policy import Team
from rollcast.policies.policy_file import read_policy
from rollcast.policies.weights import PolicyWeights
from rollcast.storage import filenames

ROOT = Path(__file__).parent.parent
JOBS = [ROOT / "examples/cartpole.yaml", *sorted((ROOT / "benchmarks/jobs").glob("*.yaml"))]
EPISODES, GAMES = 100, 1000
# No run trains or picks its best version with this seed.
FRESH_SEED = 1000


def loss_rate(weights: PolicyWeights, env_config: EnvConfig, games: int) -> float:
    """The percentage of turn-based games lost to a random player. The policy plays each side in turn."""
    team = Team(weights)
    env, generator, lost = make_env(env_config), np.random.default_rng(FRESH_SEED), 0
    for game in range(games):
        env.reset(seed=game)
        ours = env.possible_agents[game % len(env.possible_agents)]
        for agent in env.agent_iter():
            observation, reward, terminated, truncated, _ = env.last()
            if terminated or truncated:
                lost += agent == ours and reward < 0
                env.step(None)
            elif agent == ours:
                env.step(team[agent].act(observation))
            else:
                env.step(generator.choice(np.flatnonzero(observation["action_mask"])))
    return 100 * lost / games


def score(out: Path, *, at_random: bool = False) -> float:
    weights, env_config = read_policy(out, best=(out / filenames.BEST).exists())
    env_spec = weights.spec.env_spec
    if env_spec.kind == "turns":
        return loss_rate(weights, env_config, GAMES)
    generator = np.random.default_rng(FRESH_SEED)

    def random_action(agent: str, _: Array) -> Any:
        return generator.integers(env_spec.agents[agent].action.size)

    play = (
        partial(run_episodes, env_config, env_spec, random_action)
        if at_random
        else partial(evaluate_policy, weights, env_config)
    )
    return statistics.fmean(
        episode.mean_return for episode in play(seed=FRESH_SEED, episodes=EPISODES, max_steps=100_000)
    )


def rows(out: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (out / filenames.METRICS).read_text().splitlines()]


def draw_curves(runs: dict[str, dict[int, Path]], file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    columns = min(len(runs), 3)
    lines = -(-len(runs) // columns)
    figure = Figure(figsize=(4 * columns, 2.7 * lines), layout="constrained")
    for place, (name, seeds) in enumerate(runs.items(), 1):
        axes, turns = figure.add_subplot(lines, columns, place), False
        for seed, out in seeds.items():
            # In self-play the mean over both players is always 0.
            turns = read_policy(out)[0].spec.env_spec.kind == "turns"
            known = [row for row in rows(out) if row["meanReturn"] is not None]
            returns = [row["agentReturns"][min(row["agentReturns"])] if turns else row["meanReturn"] for row in known]
            axes.plot([row["steps"] for row in known], returns, linewidth=1, label=f"seed {seed}")
        axes.set(title=name, xlabel="steps", ylabel="first player's return" if turns else "training return")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.axes[0].legend()
    figure.savefig(file, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", type=Path, default=JOBS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--out", type=Path, default=Path("runs/scores"))
    parser.add_argument("--curves", type=Path)
    options = parser.parse_args()
    runs: dict[str, dict[int, Path]] = {}
    for job in options.jobs:
        seeds = runs[job.stem] = {seed: options.out / f"{job.stem}-{seed}" for seed in options.seeds}
        for seed, out in seeds.items():
            if not (out / filenames.POLICY).exists():
                command = [ROLLCAST, "run", job, "--out", out, "--set", f"spec.training.seed={seed}"]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        scores, kind = [score(out) for out in seeds.values()], read_policy(out)[0].spec.env_spec.kind
        remark = " (% of games lost)" if kind == "turns" else ""
        remark += f" (at random: {score(out, at_random=True):.1f})" if kind == "parallel" else ""
        listed = ", ".join(f"{value:.1f}" for value in scores)
        print(f"{job.stem}: median {statistics.median(scores):.1f} of {listed}{remark}", flush=True)
    if options.curves:
        draw_curves(runs, options.curves)


if __name__ == "__main__":
    main()
