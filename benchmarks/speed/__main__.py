"""Runs Rollcast and its peers in turn, several times, and prints ratios with their spread. Run it on an idle machine.

python -m benchmarks.speed [SECTION]... [--trials 3] [--share 1]

The sections are throughput, launch, product, portable, messages, actors, exactness and scaling.
"""

import argparse

from benchmarks.speed import actors, arithmetic, exactness, launch, messages, scaling, throughput
from benchmarks.speed.trials import run_trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmarks", nargs="*")
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--share", type=float, default=1, help="of the Zoo's steps, for launch's two long tasks")
    options = parser.parse_args()
    benchmarks = {
        "throughput": throughput.BENCHMARK,
        "launch": launch.benchmark(options.share),
        "product": arithmetic.PRODUCT,
        "portable": arithmetic.PORTABLE,
        "messages": messages.BENCHMARK,
        "actors": actors.BENCHMARK,
        "exactness": exactness.BENCHMARK,
        "scaling": scaling.BENCHMARK,
    }
    if unknown := set(options.benchmarks) - benchmarks.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(benchmarks)}")
    for name in options.benchmarks or benchmarks:
        print(f"\n{name}", flush=True)
        run_trials(benchmarks[name], options.trials)


if __name__ == "__main__":
    main()
