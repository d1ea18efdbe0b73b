"""Trains a job on several seeds, and scores each final policy over 100 episodes.

python -m benchmarks.scores [examples/cartpole.yaml] [--seeds 1 2 3]
"""

import argparse
import json
import subprocess
import tempfile
import time

from benchmarks.local_run import ROLLCAST


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", default="examples/cartpole.yaml")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as out:
            start, train = time.monotonic(), ["run", options.job, "--out", out, "--set", f"spec.training.seed={seed}"]
            subprocess.run([ROLLCAST, *train], check=True, stdout=subprocess.DEVNULL)
            seconds = time.monotonic() - start
            score = json.loads(subprocess.check_output([ROLLCAST, "evaluate", out, "--episodes", "100", "--json"]))
        print(f"seed {seed}: {score['meanReturn']:.1f} +/- {score['stdReturn']:.1f}, trained in {seconds:.0f} s")


if __name__ == "__main__":
    main()
