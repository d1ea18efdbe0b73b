"""Compares the strategies of sweeps on LunarLander, and measures what a sweep's driver costs.

python -m benchmarks.sweeps search [--seeds 1 2 3] [--out runs/sweeps]
python -m benchmarks.sweeps overhead [--trials 100 1000]

`search` needs the extra `benchmarks`. A sweep that has finished in --out is scored again, but not trained again.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.games import FRESH_SEED
from benchmarks.local_run import ROLLCAST
from benchmarks.scores import EPISODES
from rollcast.lifecycle.status import seconds_of
from rollcast.storage import filenames

ROUND = 4096
LANDER = {
    "env": {"id": "LunarLander-v3"},
    "shards": 1,
    "envsPerShard": 16,
    "rolloutSteps": ROUND // 16,
    "algorithm": {"ppo": {"minibatchSize": 256, "gaeLambda": 0.98}},
    "evaluation": {"everySteps": 10**9, "episodes": 10},
    "spotChecks": False,
}
PARAMETERS = {
    "training.algorithm.ppo.learningRate": {"min": 1e-5, "max": 1e-2, "log": True},
    "training.algorithm.ppo.entropyCoefficient": {"min": 1e-4, "max": 0.1, "log": True},
    "training.algorithm.ppo.gamma": {"values": [0.95, 0.99, 0.999]},
    "training.algorithm.ppo.epochs": {"min": 2, "max": 10},
}
# Each strategy with the steps of one whole trial. All three train for just under 2M steps in all.
STRATEGIES: dict[str, tuple[dict[str, Any], int]] = {
    "random": ({"trials": 8}, 60 * ROUND),
    "halving": ({"trials": 9, "factor": 3}, 207 * ROUND),
    "pbt": ({"population": 8, "everySteps": 12 * ROUND}, 60 * ROUND),
}
TINY_JOB = {
    "training": {"env": {"id": "CartPole-v1"}, "steps": 512, "shards": 1, "algorithm": {"ppo": {"epochs": 1}}},
    "actor": {"replicas": 1},
}
PARALLELISM = 2
_DRIVER = """
import json, resource, sys, rollcast
rollcast.run(sys.argv[1], sys.argv[2])
own = resource.getrusage(resource.RUSAGE_SELF)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([own.ru_utime + own.ru_stime, int(peak.split()[1]) / 1024]))
"""


def write_sweep(path: Path, spec: dict[str, Any]) -> Path:
    document = {"apiVersion": "rollcast.dev/v1alpha1", "kind": "TrainingSweep", "metadata": {"name": "sweep"}}
    path.write_text(json.dumps(document | {"spec": spec}))
    return path


def search_once(strategy: str, seed: int, folder: Path) -> float:
    """Returns the mean return of the sweep's winner, over episodes that the sweep has not seen."""
    (settings, steps), out = STRATEGIES[strategy], folder / f"{strategy}-{seed}"
    job = {"training": LANDER | {"steps": steps, "seed": seed}, "actor": {"replicas": 1}}
    spec = {"job": job, "parameters": PARAMETERS, "strategy": {strategy: settings}, "seed": seed}
    file = write_sweep(out.with_suffix(".json"), spec)
    subprocess.run([ROLLCAST, "run", file, "--out", out, "--debug"], check=True, capture_output=True)
    command = [ROLLCAST, "evaluate", str(out), "--json", f"--episodes={EPISODES}", f"--seed={FRESH_SEED}"]
    score: float = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["meanReturn"]
    summary = json.loads((out / filenames.SUMMARY).read_text())
    trained = sum(trial["steps"] - trial.get("forkSteps", 0) for trial in summary["trials"])
    own = summary["best"]["score"]
    print(f"{strategy}, seed {seed}: {score:.1f} ({own:.1f} in the sweep), {trained:,} steps in all", flush=True)
    return score


def search(seeds: list[int], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(PARALLELISM) as pool:
        scores = {name: [pool.submit(search_once, name, seed, folder) for seed in seeds] for name in STRATEGIES}
    for name, futures in scores.items():
        print(f"{name}: median {statistics.median(future.result() for future in futures):.1f}")


def overhead_once(trials: int, folder: Path, *, alone_too: bool) -> tuple[float, float]:
    """Returns the driver's own CPU seconds, and its peak memory in MB."""
    parameters = {"training.algorithm.ppo.learningRate": {"min": 1e-5, "max": 1e-2, "log": True}}
    spec = {"job": TINY_JOB, "parameters": parameters, "strategy": {"random": {"trials": trials}}}
    file, out = write_sweep(folder / "sweep.json", spec | {"parallelism": PARALLELISM}), folder / "sweep"
    start = time.perf_counter()
    output = subprocess.run([sys.executable, "-c", _DRIVER, file, out], check=True, capture_output=True).stdout
    seconds, (cpu, memory) = time.perf_counter() - start, json.loads(output.splitlines()[-1])
    runs = sorted((out / filenames.TRIALS).iterdir())
    statuses = [json.loads((run / filenames.STATUS).read_text()) for run in runs]
    assert [status["phase"] for status in statuses] == ["Succeeded"] * trials
    active = sum(seconds_of(one["completionTime"]) - seconds_of(one["startTime"]) for one in statuses) / PARALLELISM
    print(f"{trials} trials: {seconds:.1f} s, which is {seconds / active:.3f}x the time that its jobs were active")
    print(f"{trials} trials: the driver took {cpu:.1f} s of CPU and {memory:.1f} MB", flush=True)
    if alone_too:
        commands = [[ROLLCAST, "run", str(run / filenames.JOB), "--out", str(folder / run.name)] for run in runs]
        start = time.perf_counter()
        with ThreadPoolExecutor(PARALLELISM) as pool:
            list(pool.map(lambda command: subprocess.run(command, check=True, capture_output=True), commands))
        print(f"{trials} trials: {seconds / (time.perf_counter() - start):.3f}x the time of a `rollcast run` for each")
    return cpu, memory


def overhead(sizes: list[int]) -> None:
    costs: list[tuple[float, float]] = []
    for trials in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            costs.append(overhead_once(trials, Path(scratch), alone_too=not costs))
    for trials, (cpu, memory) in zip(sizes[1:], costs[1:], strict=True):
        print(f"{trials} against {sizes[0]} trials: {cpu / costs[0][0]:.2f}x CPU, {memory / costs[0][1]:.2f}x memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["search", "overhead"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--out", type=Path, default=Path("runs/sweeps"))
    parser.add_argument("--trials", type=int, nargs="+", default=[100, 1000])
    options = parser.parse_args()
    if options.benchmark == "search":
        search(options.seeds, options.out)
    else:
        overhead(options.trials)


if __name__ == "__main__":
    main()
