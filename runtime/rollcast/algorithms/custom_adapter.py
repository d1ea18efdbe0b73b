"""Runs a user's `CustomAlgorithm` as one of ours. A mistake in it ends the job with its cause."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from rollcast.algorithms.autograd.base import TorchAlgorithm
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.custom import Batch, CustomAlgorithm
from rollcast.algorithms.off_policy import ReplayAlgorithm, ReplayBatch
from rollcast.algorithms.on_policy import OnPolicyAlgorithm, OnPolicyBatch
from rollcast.algorithms.returns import gae
from rollcast.algorithms.trajectories import next_observations, non_empty, step_details
from rollcast.algorithms.user_code import (
    CLASS,
    GRADIENTS,
    explained_errors,
    find_subclass,
    gradients_in,
    package_of,
    restore_gradients,
)
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays, Metrics, State, UpdateContext
from rollcast.models.attributes import load_attributes, save_attributes
from rollcast.models.devices import to_numpy
from rollcast.models.networks import ActorCritic, PolicyNetwork
from rollcast.models.obs_batch import ObsBatch
from rollcast.models.q_networks import ActorTwinCritics, QNetwork
from rollcast.policies.weights import add_prefix, strip_prefix
from rollcast.spec.algorithms import CustomSettings


def make_adapter(config: AlgorithmConfig) -> "CustomAdapter":
    """Returns the adapter that gives the user's class the batches that the job asks for."""
    return (ReplayAdapter if config.training.algorithm.settings.replay_settings else RolloutAdapter)(config)


class CustomAdapter(TorchAlgorithm):
    """Makes the user's instance and its network, seeds the global generators for it, and saves its attributes."""

    settings: CustomSettings

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.networks = self._make_network().to(self.dist.device)
        self.instance = self._make_instance()

    def load_weights(self, weights: Arrays, steps: int) -> None:
        super().load_weights(weights, steps)
        self.instance = self._make_instance()  # Its constructor may have copied the network.

    def state_dict(self) -> State:
        attributes = {name: value for name, value in vars(self.instance).items() if value is not self.networks}
        attributes |= {
            CLASS: type(self.instance),
            GRADIENTS: gradients_in(self._gradient_owners()),
        }
        with explained_errors(self.settings.name, "cannot be saved"):
            known = [self.instance, self.networks]
            own = save_attributes(attributes, package_of(self.instance), algorithm=True, known=known)
        return State(arrays=super().state_dict().arrays | add_prefix("custom.", own))

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        attributes, own = vars(self.instance) | {CLASS: type(self.instance)}, strip_prefix("custom.", state.arrays)
        with explained_errors(self.settings.name, "cannot be restored"):
            package = package_of(self.instance)
            unrestored = load_attributes(attributes, own, package, algorithm=True, device=self.dist.device)
            gradients: Any = attributes.pop(GRADIENTS, [])
            vars(self.instance).update({name: value for name, value in attributes.items() if name != CLASS})
            restore_gradients(self._gradient_owners(), gradients)
        self.note_unrestored(f"the algorithm {self.settings.name}", unrestored)

    def _learn(self, batch: Batch) -> Metrics:
        with explained_errors(self.settings.name, "failed in learn"):
            metrics: Mapping[Any, Any] = self.instance.learn(batch) or {}
            return {str(name): float(v.detach() if isinstance(v, Tensor) else v) for name, v in metrics.items()}

    def _detail_fields(self, details: Arrays) -> dict[str, Any]:
        """From the `step_details` of B transitions, returns the fields of a `Batch` that hold them."""
        envs, agents = np.divmod(details["columns"], len(self.config.group.agents))
        fields = {"envs": envs, "agents": agents} | {name: details[name] for name in ("log_probs", "episodes", "times")}
        truncated = self.tensor(details["truncated"]).bool()
        return {name: self.tensor(array) for name, array in fields.items()} | {"truncated": truncated}

    def _gradient_owners(self) -> list[object]:
        return [self.networks, *(value for _, value in sorted(vars(self.instance).items()))]

    def _make_network(self) -> PolicyNetwork:
        spaces, network, head = self.spaces, self.config.training.network, self.settings.head
        if head == "stochastic":
            return ActorCritic(spaces, network, self.settings.initial_log_std, self.init_generator)
        if head == "epsilonGreedy":
            return QNetwork(spaces, network, False, self.init_generator)
        return ActorTwinCritics(spaces, network, self.init_generator, gaussian=head == "squashedGaussian")

    def _make_instance(self) -> CustomAlgorithm[Any]:
        self._seed_global_generators(0, 0)
        with explained_errors(self.settings.name, "could not be made"):
            base: Any = CustomAlgorithm
            cls = find_subclass(self.settings.name, base, "rollcast.CustomAlgorithm")
            instance: CustomAlgorithm[Any] = cls(self.networks, **copy.deepcopy(self.settings.config))
            return instance

    def _seed_global_generators(self, *counters: int) -> None:
        self.seed_global_generators(int(self.rng(Purpose.GLOBAL_GENERATORS, *counters).integers(2**32)))


class RolloutAdapter(OnPolicyAlgorithm, CustomAdapter):
    """Calls `learn` once in each update, with the transitions that have just been collected."""

    settings: CustomSettings

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        if not (trajectories := non_empty(trajectories)):
            return {}
        batch = self._user_batch(self.make_batch(trajectories), context.progress)
        self._seed_global_generators(1, context.update)
        return self._learn(batch)

    def observations_and_values(self, packed: Array, trajectory: Trajectory) -> tuple[ObsBatch, Array]:
        observations = self.obs_batch(packed)
        if not isinstance(self.networks, ActorCritic):
            return observations, np.zeros(len(packed))
        with torch.no_grad():
            return observations, to_numpy(self.networks.values(observations))

    def _user_batch(self, batch: OnPolicyBatch, progress: float) -> Batch:
        trajectory, valid, tensor = batch.trajectory, batch.trajectory.valid, self.dist.tensor
        terminated = (trajectory.done & ~trajectory.truncated)[valid]

        def advantages(lambda_: float) -> tuple[Tensor, Tensor]:
            estimates = gae(trajectory, batch.values, batch.final_values, self.settings.gamma, lambda_)
            return tensor(estimates[valid]), tensor((estimates + batch.values[:-1])[valid])

        return Batch(
            observations=batch.observations,
            actions=self.action_batch(trajectory.actions[valid]),
            rewards=tensor(trajectory.rewards[valid]),
            next_observations=self.obs_batch(next_observations(trajectory)[valid]),
            terminated=tensor(terminated).bool(),
            discounts=tensor(np.where(terminated, 0.0, self.settings.gamma)),
            progress=progress,
            advantages=advantages if isinstance(self.networks, ActorCritic) else _no_advantages,
            **self._detail_fields({name: array[valid] for name, array in step_details(trajectory).items()}),
        )


class ReplayAdapter(ReplayAlgorithm, CustomAdapter):
    """Calls `learn` once for each gradient step, with a batch from the replay buffer."""

    settings: CustomSettings

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        self._seed_global_generators(1, context.update)
        batches = self.replay_batches(trajectories, context, self.rng(Purpose.REPLAY, context.update))
        steps = [self._learn(self._user_batch(batch, context.progress)) for batch in batches]
        return {"gradientSteps": self.gradient_steps} | self.mean_metrics(steps, [1] * len(steps))

    def _user_batch(self, batch: ReplayBatch, progress: float) -> Batch:
        return Batch(
            observations=batch.observations,
            actions=batch.actions,
            rewards=batch.returns,
            next_observations=batch.next_observations,
            terminated=batch.discounts == 0,
            discounts=batch.discounts,
            progress=progress,
            advantages=_no_advantages,
            **self._detail_fields(self.replay.details(batch.slots)),
        )

    def _to_numpy(self, scalars: list[Any]) -> Array:
        return np.array(scalars, float)


def _no_advantages(lambda_: float) -> NoReturn:
    raise TypeError("Batch.advantages needs the head stochastic, and no replay buffer")
