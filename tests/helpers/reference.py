"""A job in one plain loop, with no processes and no messages: what a distributed run must equal."""

import statistics

import torch

from rollcast.algorithms.policy import Team
from rollcast.algorithms.seat import ALONE
from rollcast.envs.episodes import run_episodes
from rollcast.envs.factory import EnvConfig, describe_env
from rollcast.envs.shards import ShardConfig
from rollcast.envs.spec import group_agents
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import newest_checkpoint, save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.training.agenda import Agenda, Delivery
from rollcast.training.orders import Collect
from rollcast.training.policy_file import policy_bytes
from rollcast.training.state import TrainingState
from rollcast.training.workbench import Timesheet, Workbench

DQN = {"dqn": {"learningStarts": 128, "updatesPerStep": 0.1, "gamma": 0.5, "learningRate": 0.01, "batchSize": 32}}
RAINBOW = {"dqn": DQN["dqn"] | {"dueling": True, "prioritized": True, "bufferSize": 200, "targetUpdateSteps": 100}}
SAC = {"sac": {"learningStarts": 128, "updatesPerStep": 0.1, "learningRate": 0.02, "batchSize": 32, "bufferSize": 500}}
IMPALA = {"impala": {"learningRate": 0.01, "gamma": 0.5, "batchShards": 2}}
HARBOUR = {"factory": "examples.many_agents.harbour:Harbour"}
TICTACTOE = {"factory": "pettingzoo.classic.tictactoe.tictactoe:env"}
CURRICULUM = {
    "env": {"factory": "examples.curriculum.corridor:Corridor", "kwargs": {"length": 16}},
    "commander": {
        "name": "examples.curriculum.curriculum:Curriculum",
        "config": {"lengths": [1, 2, 3, 4], "passAt": 0.1, "episodes": 50},
    },
}


def walk_training(**changes):
    """`spec.training` for a job of 60 quick rounds."""
    training = {
        "env": {"factory": "tests.helpers.toy_envs:walk"},
        "steps": 3840,
        "seed": 1,
        "shards": 4,
        "envsPerShard": 2,
        "rolloutSteps": 8,
        "algorithm": {"ppo": {"epochs": 1, "minibatchSize": 32, "learningRate": 0.003, "gamma": 0.5}},
        "network": {"hidden": [16]},
    }
    return training | changes


def train(document, *, rounds=None, checkpoint=None, seat=ALONE):
    """A sync job, or its first `rounds`."""
    torch.set_num_threads(1)
    training = Training.model_validate(document)
    recipe = EnvConfig(**training.env.model_dump())
    if checkpoint:
        state = TrainingState.restore(training, checkpoint, seat)
    else:
        policies = [(policy.name, policy.agents) for policy in training.agents.policies]
        state = TrainingState(
            training, group_agents(describe_env(recipe), policies, share=training.agents.share), {}, seat
        )
    layout = ShardConfig(recipe, training.seed, training.envs_per_shard, training.rollout_steps)
    agenda, bench, built = Agenda(state), Workbench(layout, Timesheet(), lambda: None, None), set()
    every_shard = range(training.shards)

    while not state.finished and state.counters.updates != rounds:
        policy = state.lagged or state.policy
        for errand in sorted(state.out.values() or agenda.hand_out(every_shard), key=lambda errand: errand.shard):
            carry = None if errand.shard in built else state.carries[errand.shard]
            built.add(errand.shard)
            work = Collect(errand.shard, errand.round, errand.epsilon, errand.settings, carry, policy)
            rollout, inexact = bench.carry_out(work)
            assert not inexact
            agenda.receive(errand.shard, Delivery(rollout, policy.updates))
        if training.policy_lag:
            state.lagged = state.policy
            agenda.hand_out(every_shard)
        while task := agenda.learner_task():
            agenda.learn(task)
    agenda.checkpoint()  # Which puts the commander's state with the rest.
    return state


def resumed(document, rounds, folder):
    """The job, through a checkpoint in `folder` after `rounds`."""
    save_checkpoint(Fence.acquire(folder, "run", 1), train(document, rounds=rounds).checkpoint(), keep=1)
    return train(document, checkpoint=newest_checkpoint(folder)[0])


def final_policy(document):
    """The bytes of the job's policy.safetensors."""
    return policy_bytes(train(document).policy, EnvConfig(**Training.model_validate(document).env.model_dump()))


def returns_of(document, rounds=None):
    """Trains the job, and gives each agent's mean return with the final policy."""
    team, recipe = (
        Team(train(document, rounds=rounds).policy),
        EnvConfig(**Training.model_validate(document).env.model_dump()),
    )
    outcomes = list(
        run_episodes(recipe, team.cast, team.decide, seed=0, episodes=20, max_steps=100, on_step=team.watch)
    )
    return {agent: statistics.fmean(outcome.returns[agent] for outcome in outcomes) for agent in team}


def mean_return(document, rounds=None):
    return statistics.fmean(returns_of(document, rounds).values())
