"""Steps a second on four tasks: ours with no policy lag, and the other libraries'. Both sides get both cores."""

import copy
import time
from functools import partial
from importlib import import_module
from typing import NamedTuple

from benchmarks.speed import peers, tasks
from benchmarks.speed.trials import Benchmark, Results, use_all_cores
from benchmarks.speed.workload import finished, running
from benchmarks.speed.zoo_peers import MODULES, make_model


class Row(NamedTuple):
    task: tasks.Task
    warm_up: int
    """The steps before the timing starts. They cover `learningStarts`, and JAX's compilation."""
    steps: int
    """The steps for which SBX is timed. Rollcast gets three times as many, and the slower libraries half."""


LARGE = "PPO, minibatch 1,024"
SAC = "SAC"
ROWS = {
    LARGE: Row(tasks.PPO_LARGE, 2 * 4096, 20 * 4096),
    "PPO, minibatch 64": Row(tasks.PPO_SMALL, 2 * 2048, 8 * 2048),
    "DQN": Row(tasks.DQN_CARTPOLE, 6 * 256, 20 * 256),
    SAC: Row(tasks.SAC_PENDULUM, 200, 600),
}


def rollcast(name: str) -> Results:
    row = ROWS[name]
    with running(row.task.training(row.warm_up + 3 * row.steps) | {"waitForAllActors": True}) as run:
        first, *_, last = [found for found in finished(run).rows if found["steps"] >= row.warm_up]
    return {f"{name}: Rollcast": (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])}


def zoo_peer(name: str, peer: str) -> Results:
    use_all_cores()
    (task, warm_up, steps), training = ROWS[name], ROWS[name].task.training()
    settings = copy.deepcopy(task.theirs)
    (algorithm,) = training["algorithm"]
    model = make_model(peer, algorithm, training["env"]["id"], task.envs, settings, task.threads)
    model.learn(warm_up)
    before, start = model.num_timesteps, time.perf_counter()
    model.learn(steps if peer == "SBX" else steps // 2, reset_num_timesteps=False)
    return {f"{name}: {peer}": (model.num_timesteps - before) / (time.perf_counter() - start)}


def rltools() -> Results:
    """Its PPO has no discrete actions and it has no DQN, so only SAC can do the same work."""
    use_all_cores()
    import gymnasium

    def make_env() -> object:
        env = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, 1)  # type: ignore[arg-type]
        env.reset(seed=0)
        return env

    sizes = dict.fromkeys(("ACTOR_BATCH_SIZE", "CRITIC_BATCH_SIZE", "ACTOR_HIDDEN_DIM", "CRITIC_HIDDEN_DIM"), 256)
    # It starts to learn no sooner than it has a whole batch.
    state = import_module("rltools").SAC(make_env, enable_evaluation=False, N_WARMUP_STEPS=256, **sizes).State(0)
    _, warm_up, steps = ROWS[SAC]
    for _ in range(256 + warm_up):
        state.step()
    start = time.perf_counter()
    for _ in range(steps // 2):
        state.step()
    return {f"{SAC}: RLtools": steps // 2 / (time.perf_counter() - start)}


def ratios(measured: Results) -> Results:
    others = [key.split(": ") for key in measured if not key.endswith("Rollcast")]
    return {
        f"{name}: against {peer}": measured[f"{name}: Rollcast"] / measured[f"{name}: {peer}"] for name, peer in others
    }


# Rollcast runs next to SBX, so that the machine has drifted least between them.
BENCHMARK = Benchmark(
    "steps/s",
    [
        *(
            measurement
            for name in ROWS
            for measurement in (partial(rollcast, name), *(partial(zoo_peer, name, peer) for peer in MODULES))
        ),
        rltools,
        partial(peers.torchrl, f"{LARGE}: TorchRL"),
        partial(peers.tianshou, f"{LARGE}: Tianshou"),
    ],
    ratios,
)
