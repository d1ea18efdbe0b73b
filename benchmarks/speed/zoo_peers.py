"""Stable-Baselines3 and SBX, which share an interface. They are imported by name, so mypy needs neither.

python -m benchmarks.speed.zoo_peers JSON trains and saves one policy. It imports nothing of Rollcast, to start fast.
"""

import json
import sys
from importlib import import_module
from typing import Any

MODULES = {"SBX": "sbx", "Stable-Baselines3": "stable_baselines3"}


def make_model(peer: str, algorithm: str, env: str, envs: int, settings: dict[str, Any], threads: int) -> Any:
    import_module("torch").set_num_threads(threads)
    falling = {name: lambda left, start=v[0]: start * left for name, v in settings.items() if type(v) is list}
    batch = import_module("stable_baselines3.common.env_util").make_vec_env(env, envs)
    model_class = getattr(import_module(MODULES[peer]), algorithm.upper())
    return model_class("MlpPolicy", batch, device="cpu", seed=0, **settings | falling)


if __name__ == "__main__":
    *arguments, steps, file = json.loads(sys.argv[1])
    make_model(*arguments).learn(steps).save(file)
