"""A job in one plain loop, with no trainer, processes or messages. A distributed run must give the same bytes."""

import statistics
from dataclasses import replace

import torch

from rollcast.envs.probe import probe
from rollcast.models.dist_context import SINGLE_LEARNER
from rollcast.policies.evaluation import evaluate_policy
from rollcast.policies.policy_file import encode_policy
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import newest_checkpoint, save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.training.actor.worker import RolloutWorker
from rollcast.training.learner.learner import initial_state, shard_config
from rollcast.training.learner.state import TrainingState

DQN = {"dqn": {"learningStarts": 128, "updatesPerStep": 0.1, "gamma": 0.5, "learningRate": 0.01, "batchSize": 32}}
PRIORITIZED_DQN = {
    "dqn": DQN["dqn"] | {"dueling": True, "prioritized": True, "bufferSize": 200, "targetUpdateSteps": 100}
}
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


def env_config_of(state):
    return shard_config(state.training).env


def train(document, *, rounds=None, checkpoint=None, dist=SINGLE_LEARNER):
    """Trains a sync job, or its first `rounds`, and returns its TrainingState. Evaluations are left pending."""
    torch.set_num_threads(1)
    training = Training.model_validate(document)
    config = shard_config(training)
    if checkpoint:
        state = TrainingState.from_checkpoint(training, checkpoint, {}, dist)
    else:
        state = initial_state(training, probe(config), {}, dist)
    policies, scheduler, worker, built = state.policies, state.scheduler, RolloutWorker(config), set()
    scheduler.start()
    every_shard = range(training.shards)
    while not state.finished and policies.updates != rounds:
        weights = policies.lagged or policies.latest
        for task in sorted(scheduler.in_flight.values() or scheduler.next_rollouts(every_shard), key=lambda t: t.shard):
            result = worker.run(replace(task, shard_state=None) if task.shard in built else task, weights)
            built.add(task.shard)
            assert not result.restore_error
            scheduler.receive(task, replace(result, policy_version=weights.updates))
        if training.policy_lag:
            policies.hold_lagged()
            scheduler.next_rollouts(every_shard)
        while update := scheduler.next_update():
            learn(state, update)
    state.to_checkpoint()  # Like a real job, it fails if its state cannot be saved.
    return state


def learn(state, update):
    """Makes one update from the queue, and returns its policy lag."""
    policies, steps_before, batch = state.policies, state.policies.steps, state.scheduler.take_rollouts(update)
    lag = policies.updates - min(queued.policy_version for queued in batch)
    state.scheduler.update_finished(update, policies.update([queued.rollout for queued in batch]), lag)
    state.evaluations.start_if_due(policies.latest, steps_before, 0, 0, final=state.finished)
    return lag


def resumed(document, rounds, folder):
    """Trains the job, through a checkpoint in `folder` after `rounds`."""
    save_checkpoint(Fence.acquire(folder, "run", 1), train(document, rounds=rounds).to_checkpoint(), keep=1)
    return train(document, checkpoint=newest_checkpoint(folder)[0])


def final_policy(document):
    """Returns the bytes of the job's policy.safetensors."""
    state = train(document)
    return encode_policy(state.policies.latest, env_config_of(state))


def returns_of(document, rounds=None):
    """Trains the job, and returns each agent's mean return with the final policy."""
    state = train(document, rounds=rounds)
    episodes = evaluate_policy(state.policies.latest, env_config_of(state), seed=0, episodes=20, max_steps=100)
    agents = state.policies.spec.env_spec.agents
    return {agent: statistics.fmean(episode.returns[agent] for episode in episodes) for agent in agents}


def mean_return(document, rounds=None):
    return statistics.fmean(returns_of(document, rounds).values())


def state_bytes(state):
    """Every array of a checkpoint, in a form that can be compared."""
    return {name: array.tobytes() for name, array in state.to_checkpoint().arrays.items()}


def save_policy(state, folder):
    """Writes the policy file of a state into `folder`, and returns its path as text."""
    folder.mkdir(exist_ok=True)
    (folder / "policy.safetensors").write_bytes(encode_policy(state.policies.latest, env_config_of(state)))
    return str(folder / "policy.safetensors")
