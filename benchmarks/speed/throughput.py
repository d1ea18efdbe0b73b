"""PPO on CartPole: 32 environments x 128 steps, 4 epochs, minibatches of 1,024, two 64x64 tanh networks."""

import tempfile
import time
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.local_run import LocalRun, write_job
from benchmarks.speed.contest import Contest, Scores

ENV, ENVS, STEPS, EPOCHS, MINIBATCH = "CartPole-v1", 32, 128, 4, 1024
ROUND, ROUNDS = ENVS * STEPS, 50
_PEER, _STEPPING, _UPDATE = "Stable-Baselines3", "bare stepping", "bare update"


def rollcast(lag: int) -> Scores:
    """From its first update to its last. With a lag, the learner has one core and an actor the other."""
    actors = 2
    training = {
        "env": {"id": ENV},
        "steps": (ROUNDS + 1) * ROUND,
        "shards": actors,
        "envsPerShard": ENVS // actors,
        "rolloutSteps": STEPS,
        "policyLag": lag,
        "waitForAllActors": True,
        "algorithm": {"ppo": {"epochs": EPOCHS, "minibatchSize": MINIBATCH}},
    }
    with tempfile.TemporaryDirectory() as scratch:
        job = write_job(Path(scratch, "job.yaml"), {"training": training, "actor": {"replicas": actors}})
        with LocalRun(job, Path(scratch, "run")) as run:
            if run.process.wait():
                raise RuntimeError(run.output)
            first, *_, last = run.rows
    return {f"policyLag {lag}": (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])}


def stable_baselines3() -> Scores:
    envs = import_module("stable_baselines3.common.env_util").make_vec_env(ENV, ENVS)
    model = import_module("stable_baselines3").PPO(
        "MlpPolicy", envs, n_steps=STEPS, n_epochs=EPOCHS, batch_size=MINIBATCH, device="cpu", seed=0
    )
    model.learn(ROUND)
    start = time.perf_counter()
    model.learn(ROUNDS * ROUND, reset_num_timesteps=False)
    return {_PEER: ROUNDS * ROUND / (time.perf_counter() - start)}


def bare_stepping() -> Scores:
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


def bare_update() -> Scores:
    """The gradient steps alone, in plain torch with fused Adam."""
    import torch
    from torch import nn

    policy, critic = networks = nn.ModuleList(
        nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, n)) for n in (2, 1)
    )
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


def ratios(scores: Scores) -> Scores:
    return {
        f"policyLag 1, against {_PEER}": scores["policyLag 1"] / scores[_PEER],
        f"policyLag 0, against {_PEER}": scores["policyLag 0"] / scores[_PEER],
        "policyLag 1, against the slower of the two bare parts": scores["policyLag 1"]
        / min(scores[_STEPPING], scores[_UPDATE]),
    }


CONTEST = Contest(
    "steps/s", [partial(rollcast, 1), stable_baselines3, partial(rollcast, 0), bare_stepping, bare_update], ratios
)
