"""A 256x256x256 product on one core beside NumPy's and torch's, and what `arithmetic: portable` costs."""

import timeit
from functools import partial

from benchmarks.speed.trials import Benchmark, Results
from benchmarks.speed.workload import steps_per_second

_PPO = {"algorithm": {"ppo": {"epochs": 4, "minibatchSize": 256}}, "shards": 2, "waitForAllActors": True}
_JOBS = {
    "Atari's CNN": _PPO | {"env": {"id": "ALE/Pong-v5", "atari": True}, "envsPerShard": 1, "steps": 3 * 256},
    "an LSTM": _PPO | {"env": {"id": "CartPole-v1"}, "network": {"lstm": 64}, "steps": 8 * 1024},
}


def products() -> Results:
    import numpy as np
    import torch

    from rollcast.core.functions import matmul

    a, b = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    calls = {
        "the core": partial(matmul, a, b),
        "NumPy": partial(np.matmul, a, b),
        "torch": partial(torch.mm, torch.tensor(a), torch.tensor(b)),
    }
    turns = [{name: timeit.timeit(call, number=50) / 50 for name, call in calls.items()} for _ in range(20)]
    return {name: 1e6 * min(turn[name] for turn in turns) for name in calls}


def with_torch(job: str, arithmetic: str) -> Results:
    return {f"{job}, {arithmetic}": steps_per_second(_JOBS[job] | {"arithmetic": arithmetic})}


PRODUCT = Benchmark(
    "microseconds",
    [products],
    lambda times: {"against the faster of the two": min(times["NumPy"], times["torch"]) / times["the core"]},
)
PORTABLE = Benchmark(
    "steps/s",
    [partial(with_torch, job, arithmetic) for job in _JOBS for arithmetic in ("auto", "portable")],
    lambda rates: {f"{job}: portable against auto": rates[f"{job}, portable"] / rates[f"{job}, auto"] for job in _JOBS},
)
