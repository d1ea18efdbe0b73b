"""Trains jobs on several seeds, and scores each run's best policy over 100 fresh episodes.

python -m benchmarks.scores [JOB.yaml ...] [--seeds 1 2 3] [--out runs/scores] [--curves docs/curves.png]

It needs the extra `benchmarks`. A run that has finished in --out is scored again, but not trained again.
"""

import argparse
import json
import os
import statistics
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.games import FRESH_SEED, loss_rate, lost_lines, play
from benchmarks.local_run import ROLLCAST
from rollcast.envs.episodes import run_episodes
from rollcast.envs.spaces import Array
from rollcast.policies.evaluation import evaluate_policy
from rollcast.policies.matches import Opponent
from rollcast.policies.policy_file import read_policy
from rollcast.storage import filenames
from rollcast.storage.saved_run import SavedRun

ROOT = Path(__file__).parent.parent
JOBS = [ROOT / "examples/cartpole.yaml", *sorted((ROOT / "benchmarks/jobs").glob("*.yaml"))]
EPISODES, GAMES = 100, 1000


def scores_of(out: Path) -> dict[str, float]:
    """Returns what a run is measured by, which depends on its kind of environment."""
    weights, env_config = read_policy(out, best=(out / filenames.BEST).exists())
    env_spec, name = weights.spec.env_spec, str(env_config)
    if "tictactoe" in name:
        lost = lost_lines(weights, env_config)[0]
        return {"% of games lost to random": loss_rate(weights, env_config, GAMES), "lines of play lost": lost}
    if env_spec.kind == "turns":
        with SavedRun.open(out) as run:
            steps = min(run.steps(), key=lambda at: abs(4 * at - weights.steps))
        opponents = Opponent("random"), Opponent(f"step {steps}", [read_policy(out, at=steps)[0]])
        matches = {one.name: play(weights, env_config, one, GAMES, sample=True) for one in opponents}
        return {f"% of games won against {opponent}": 100 * match.wins / GAMES for opponent, match in matches.items()}
    generator = np.random.default_rng(FRESH_SEED)

    def random_action(agent: str, _: Array) -> Any:
        return generator.integers(env_spec.agents[agent].action.size)

    limits: dict[str, Any] = {"seed": FRESH_SEED, "episodes": EPISODES, "max_steps": 100_000}
    episodes = evaluate_policy(weights, env_config, **limits)
    found = {"mean return": statistics.fmean(episode.mean_return for episode in episodes)}
    if "success" in episodes[0].info:
        found["% of goals reached"] = 100 * statistics.fmean(episode.info["success"] for episode in episodes)
    if env_spec.kind == "parallel":
        at_random = run_episodes(env_config, env_spec, random_action, **limits)
        found["mean return at random"] = statistics.fmean(episode.mean_return for episode in at_random)
    return found


def rows(out: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (out / filenames.METRICS).read_text().splitlines()]


def draw_curves(runs: dict[str, dict[int, Path]], file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    columns = min(len(runs), 3)
    lines = -(-len(runs) // columns)
    figure = Figure(figsize=(4 * columns, 2.7 * lines), layout="constrained")
    for place, (name, seeds) in enumerate(runs.items(), 1):
        axes, label = figure.add_subplot(lines, columns, place), ""
        for seed, out in seeds.items():
            known = [row for row in rows(out) if row["meanReturn"] is not None]
            if "league" in known[0]:
                label, values = "rating", [row["league"]["rating"] for row in known]
            elif read_policy(out)[0].spec.env_spec.kind == "turns":  # The mean over both players is always 0.
                label, values = "first player's return", [min(row["agentReturns"].items())[1] for row in known]
            else:
                label, values = "training return", [row["meanReturn"] for row in known]
            axes.plot([row["steps"] for row in known], values, linewidth=1, label=f"seed {seed}")
        axes.set(title=name, xlabel="steps", ylabel=label)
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
                subprocess.run(
                    command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"PYTHONPATH": str(ROOT)}
                )
        scores = [scores_of(out) for out in seeds.values()]
        for name in scores[0]:
            values = [one[name] for one in scores]
            listed = ", ".join(f"{value:.2f}" for value in values)
            print(f"{job.stem}, {name}: median {statistics.median(values):.2f} of {listed}", flush=True)
    if options.curves:
        draw_curves(runs, options.curves)


if __name__ == "__main__":
    main()
