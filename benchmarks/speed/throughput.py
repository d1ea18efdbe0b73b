"""The workload's steps a second: ours, the peers', and those of its two parts alone."""

import time
from functools import partial

from benchmarks.speed import peers
from benchmarks.speed.trials import Benchmark, Results
from benchmarks.speed.workload import (
    ENV,
    ENVS,
    EPOCHS,
    MINIBATCH,
    ROUND,
    ROUNDS,
    STEPS,
    TRAINING,
    mlp,
    steps_per_second,
)

_STEPPING, _UPDATE = "bare stepping", "bare update"


def rollcast(lag: int, *, batched: bool = False) -> Results:
    """Runs with one busy process for each of two cores. With a policy lag, the learner is one of the two."""
    actors = 2 - lag
    training = TRAINING | {"policyLag": lag, "shards": actors, "envsPerShard": ENVS // actors}
    training["env"] = {"id": ENV, "batched": batched}
    return {f"policyLag {lag}{', batched' * batched}": steps_per_second(training, actors)}


def bare_stepping() -> Results:
    import gymnasium
    import numpy as np

    envs = [gymnasium.make(ENV, disable_env_checker=True) for _ in range(ENVS)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    plan = np.random.default_rng(0).integers(2, size=(ROUNDS * STEPS, ENVS)).tolist()
    start = time.perf_counter()
    for actions in plan:
        for env, action in zip(envs, actions, strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
    return {_STEPPING: ROUNDS * ROUND / (time.perf_counter() - start)}


def bare_update() -> Results:
    """Times the gradient steps alone, in plain torch with fused Adam."""
    import torch
    from torch import nn

    policy, critic = networks = nn.ModuleList([mlp(2), mlp(1)])
    optimizer = torch.optim.Adam(networks.parameters(), fused=True)
    rows, actions, (old, advantages, targets) = (
        torch.randn(ROUND, 4),
        torch.randint(2, (ROUND, 1)),
        torch.randn(3, ROUND, 1),
    )
    start = time.perf_counter()
    for _ in range(ROUNDS * EPOCHS):
        for chosen in torch.split(torch.randperm(ROUND), MINIBATCH):
            seen, advantage = rows[chosen], advantages[chosen]
            ratio = (policy(seen).log_softmax(1).gather(1, actions[chosen]) - old[chosen]).exp()
            loss = -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
            optimizer.zero_grad()
            torch.autograd.backward(loss + 0.5 * nn.functional.mse_loss(critic(seen), targets[chosen]))
            nn.utils.clip_grad_norm_(networks.parameters(), 0.5)
            optimizer.step()
    return {_UPDATE: ROUNDS * ROUND / (time.perf_counter() - start)}


def ratios(measured: Results) -> Results:
    peer = max(measured[name] for name in ("Stable-Baselines3", "TorchRL", "Tianshou"))
    return {
        "policyLag 1, against the fastest peer": measured["policyLag 1"] / peer,
        "policyLag 0, against the fastest peer": measured["policyLag 0"] / peer,
        "policyLag 1, batched, against the fastest peer": measured["policyLag 1, batched"] / peer,
        "policyLag 1, against the slower of the two bare parts": measured["policyLag 1"]
        / min(measured[_STEPPING], measured[_UPDATE]),
    }


# Rollcast runs next to the fastest peer, so that the machine has drifted least between them.
BENCHMARK = Benchmark(
    "steps/s",
    [
        bare_stepping,
        bare_update,
        partial(rollcast, 1),
        peers.stable_baselines3,
        partial(rollcast, 0),
        partial(rollcast, 1, batched=True),
        peers.torchrl,
        peers.tianshou,
    ],
    ratios,
)
