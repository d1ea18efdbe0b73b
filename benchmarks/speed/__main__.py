"""Runs Rollcast and its peers in turn, several times, and prints ratios with their spread. Run it on an idle machine.

python -m benchmarks.speed [throughput] [messages] [--trials 3]
"""

import argparse

from benchmarks.speed import messages, throughput
from benchmarks.speed.contest import hold

CONTESTS = {"throughput": throughput.CONTEST, "messages": messages.CONTEST}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("contests", nargs="*", default=list(CONTESTS))
    parser.add_argument("--trials", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.contests) - CONTESTS.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(CONTESTS)}")
    for name in options.contests:
        hold(CONTESTS[name], options.trials)


if __name__ == "__main__":
    main()
