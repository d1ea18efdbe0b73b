"""Counts the entries of the RL Baselines3 Zoo that `rollcast import-zoo` converts whole.

pip download --no-deps rl-zoo3
python -m benchmarks.zoo rl_zoo3-*.whl
"""

import argparse
import zipfile
from collections import Counter

from rollcast.spec.loader import job_from
from rollcast.spec.yaml_dialect import read_documents
from rollcast.zoo.conversion import convert

# These two entries are for many environments, so one of those stands for each.
_EXAMPLE_IDS = {"atari": "PongNoFrameskip-v4", "default": "Any-v0"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel")
    totals, causes = Counter[str](), Counter[str]()
    with zipfile.ZipFile(parser.parse_args().wheel) as wheel:
        for algorithm in ("ppo", "dqn", "sac", "td3"):
            entries = read_documents(wheel.read(f"rl_zoo3/hyperparams/{algorithm}.yml").decode())[0].value
            results = [convert(entries, _EXAMPLE_IDS.get(name, name), algorithm) for name in entries]
            for result in results:
                job_from({"training": result.training})
                causes.update({line.partition(":")[0] for line in result.missing})
            whole = sum(not result.missing for result in results)
            totals.update(whole=whole, entries=len(results))
            print(f"{algorithm}: {whole} of {len(results)} entries convert whole")
    print(f"In all: {totals['whole']} of {totals['entries']}, and every entry gives a valid job")
    print("Entries with no equivalent for: " + ", ".join(f"{name} {count}" for name, count in causes.most_common()))


if __name__ == "__main__":
    main()
