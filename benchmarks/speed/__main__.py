"""Runs Rollcast and its peers in turn, several times, and prints ratios with their spread. Run it on an idle machine.

python -m benchmarks.speed [throughput] [launch] [messages] [actors] [exactness] [scaling] [--trials 3] [--share 1]
"""

import argparse

from benchmarks.speed import actors, exactness, launch, messages, scaling, throughput
from benchmarks.speed.contest import hold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("contests", nargs="*")
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--share", type=float, default=1, help="of the Zoo's steps, for launch's two long tasks")
    options = parser.parse_args()
    contests = {
        "throughput": throughput.CONTEST,
        "launch": launch.contest(options.share),
        "messages": messages.CONTEST,
        "actors": actors.CONTEST,
        "exactness": exactness.CONTEST,
        "scaling": scaling.CONTEST,
    }
    if unknown := set(options.contests) - contests.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(contests)}")
    for name in options.contests or contests:
        print(f"\n{name}", flush=True)
        hold(contests[name], options.trials)


if __name__ == "__main__":
    main()
