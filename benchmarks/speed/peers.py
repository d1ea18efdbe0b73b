"""TorchRL and Tianshou, each as its own documentation sets it up. They are imported by name, so mypy needs none."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from benchmarks.speed.trials import Results, use_all_cores
from benchmarks.speed.workload import ENV, ENVS, EPOCHS, MINIBATCH, ROUND, ROUNDS, mlp

# They are slower, so fewer rounds take as long.
PEER_ROUNDS = ROUNDS // 8


def rate(one_round: Callable[[], object]) -> float:
    one_round()
    start = time.perf_counter()
    for _ in range(PEER_ROUNDS):
        one_round()
    return PEER_ROUNDS * ROUND / (time.perf_counter() - start)


def torchrl(label: str) -> Results:
    use_all_cores()
    import gymnasium
    import torch

    envs, modules, objectives = (import_module(f"torchrl.{name}") for name in ("envs", "modules", "objectives"))
    keyed = import_module("tensordict.nn").TensorDictModule
    batch = gymnasium.make_vec(ENV, ENVS, "sync", {"autoreset_mode": "SameStep"})
    env = envs.GymWrapper(batch, categorical_action_encoding=True)
    actor = modules.ProbabilisticActor(
        keyed(mlp(2), ["observation"], ["logits"]),
        ["logits"],
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    critic = modules.ValueOperator(mlp(1), ["observation"])
    estimate = objectives.value.GAE(gamma=0.99, lmbda=0.95, value_network=critic)
    loss = objectives.ClipPPOLoss(actor, critic, entropy_bonus=False, normalize_advantage=True)
    optimizer = torch.optim.Adam(loss.parameters(), 3e-4)
    collector = import_module("torchrl.collectors").Collector
    rounds = iter(collector(env, actor, frames_per_batch=ROUND, total_frames=-1, auto_register_policy_transforms=False))

    def one_round() -> None:
        with torch.no_grad():
            steps = estimate(next(rounds)).reshape(-1)
        for _ in range(EPOCHS):
            for chosen in torch.split(torch.randperm(ROUND), MINIBATCH):
                terms = loss(steps[chosen])
                optimizer.zero_grad()
                (terms["loss_objective"] + terms["loss_critic"]).backward()
                torch.nn.utils.clip_grad_norm_(loss.parameters(), 0.5)
                optimizer.step()

    return {label: rate(one_round)}


def tianshou(label: str) -> Results:
    use_all_cores()
    import gymnasium
    import torch

    def module(name: str) -> Any:
        return import_module(f"tianshou.{name}")

    def trunk() -> Any:
        return module("utils.net.common").Net(state_shape=4, hidden_sizes=[64, 64], activation=torch.nn.Tanh)

    heads, data = module("utils.net.discrete"), module("data")
    policy = module("algorithm.modelfree.reinforce").ProbabilisticActorPolicy(
        actor=heads.DiscreteActor(preprocess_net=trunk(), action_shape=2),
        dist_fn=torch.distributions.Categorical,
        action_space=gymnasium.spaces.Discrete(2),
        action_scaling=False,
    )
    ppo = module("algorithm").PPO(
        policy=policy,
        critic=heads.DiscreteCritic(preprocess_net=trunk()),
        optim=module("algorithm.optim").AdamOptimizerFactory(lr=3e-4),
        max_grad_norm=0.5,
        max_batchsize=ROUND,
    )
    envs = module("env").DummyVectorEnv([lambda: gymnasium.make(ENV)] * ENVS)
    collector = data.Collector(ppo, envs, data.VectorReplayBuffer(ROUND, ENVS))
    collector.reset()

    def one_round() -> None:
        with module("utils.torch_utils").policy_within_training_step(policy):
            collector.collect(n_step=ROUND)
            ppo.update(collector.buffer, MINIBATCH, EPOCHS)
        collector.reset_buffer(keep_statistics=True)

    return {label: rate(one_round)}
