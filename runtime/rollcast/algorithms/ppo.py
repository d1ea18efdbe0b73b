"""Proximal policy optimization (Schulman et al., 2017), with the clipped objective."""

import numpy as np
import torch
from torch import Tensor

from rollcast.algorithms.adam import Adam
from rollcast.algorithms.batch import Batch, advantages
from rollcast.algorithms.networks import ActorCritic
from rollcast.algorithms.normalizers import Moments, RewardScaler
from rollcast.algorithms.policy import Arrays, features
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.spaces import Array, Spaces
from rollcast.errors import UnfixableError
from rollcast.spec.algorithms import value_at
from rollcast.spec.training import Training

FIGURES = ("policyLoss", "valueLoss", "entropy", "approximateKl", "clipFraction")


class PPO:
    def __init__(self, training: Training, spaces: Spaces) -> None:
        self._training, self._settings, self._spaces = training, training.algorithm.ppo, spaces
        seed = int(stream(training.seed, Purpose.WEIGHTS).integers(2**63))
        self.networks = ActorCritic(spaces, training.network, self._settings.initial_log_std, seed)
        self._adam = Adam(self.networks)
        self._observations = Moments(spaces.observation.size)
        self._rewards = RewardScaler(training.shards * training.envs_per_shard)

    def learn(self, batch: Batch, update: int) -> dict[str, float]:
        """Learns from one round. Returns the figures, as means over its minibatches."""
        settings, progress = self._settings, update / self._training.rounds
        learning_rate, clip_range = value_at(settings.learning_rate, progress), value_at(settings.clip_range, progress)
        entropy_coefficient = value_at(settings.entropy_coefficient, progress)
        columns = self._transitions(batch)
        generator, figures = stream(self._training.seed, Purpose.MINIBATCHES, update), []

        for _ in range(settings.epochs):
            order = torch.from_numpy(generator.permutation(batch.rewards.size))
            for chosen in torch.split(order, settings.minibatch_size):
                rows, actions, old_log_probs, advantage, targets = (c.index_select(0, chosen) for c in columns)
                if len(chosen) > 1:
                    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
                log_probs, entropy = self.networks.judge(rows, actions)
                log_ratio = log_probs - old_log_probs
                ratio = log_ratio.exp()
                clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
                policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
                value_loss = torch.nn.functional.mse_loss(self.networks.values(rows), targets)
                loss = policy_loss + settings.value_coefficient * value_loss
                if entropy_coefficient:
                    loss = loss - entropy_coefficient * entropy
                self._adam.descend(loss, learning_rate, settings.max_grad_norm)
                with torch.no_grad():
                    drift = (ratio - 1 - log_ratio).mean(), (ratio != clipped).float().mean()
                    figures.append(torch.stack([policy_loss, value_loss, entropy, *drift]))

        means = dict(zip(FIGURES, torch.stack(figures).double().mean(0).tolist(), strict=True))
        self._check_finite(means, update)
        return means | {"learningRate": learning_rate}

    def policy(self) -> Arrays:
        """The weights and the observation normalizer, as they are now."""
        weights = {name: tensor.numpy().copy() for name, tensor in self.networks.state_dict().items()}
        return weights | self._normalizer()

    def state(self) -> Arrays:
        """Everything that learning has changed."""
        arrays = {name: tensor.numpy() for name, tensor in self._tensors().items()}
        for prefix, moments in self._moments().items():
            arrays |= {f"{prefix}.{name}": array for name, array in moments.state.items()}
        return arrays

    def load(self, state: Arrays) -> None:
        # Copied in: torch's results differ for memory that lies where a file or a message left it.
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.tensor(state[name]))
        for prefix, moments in self._moments().items():
            moments.state = {name: state[f"{prefix}.{name}"].copy() for name in moments.state}

    def _transitions(self, batch: Batch) -> list[Tensor]:
        """The round as rows: features, actions, log probabilities, advantages and the critic's targets."""
        settings, normalize, count = self._settings, self._training.normalize, batch.rewards.size
        observations = batch.observations.reshape(-1, *self._spaces.observation.shape)
        if normalize.observations:
            self._observations.update(self._spaces.observation.flatten(observations[:count]))
        rewards = batch.rewards
        if normalize.rewards:
            rewards = self._rewards.scale(rewards, batch.ended, batch.restarted, settings.gamma)

        seen = np.concatenate([observations, batch.final_observations])
        rows = torch.tensor(features(self._spaces, self._normalizer(), seen))
        with torch.no_grad():
            values, final_values = np.split(self.networks.values(rows).double().numpy(), [len(observations)])
        values = values.reshape(batch.observations.shape[:2])
        advantage = advantages(batch, rewards, values, final_values, settings.gamma, settings.gae_lambda)

        def column(array: Array) -> Tensor:
            flat = array.reshape(count, *array.shape[2:])
            return torch.tensor(flat, dtype=torch.float32 if array.dtype.kind == "f" else torch.int64)

        return [rows[:count], *map(column, (batch.actions, batch.log_probs, advantage, advantage + values[:-1]))]

    def _normalizer(self) -> Arrays:
        if not self._training.normalize.observations:
            return {}
        return {"normalizer.mean": self._observations.state["mean"], "normalizer.std": self._observations.std}

    def _tensors(self) -> dict[str, Tensor]:
        parts = {"weights": self.networks.state_dict(), "adam": self._adam.tensors()}
        return {f"{prefix}.{name}": tensor for prefix, part in parts.items() for name, tensor in part.items()}

    def _moments(self) -> dict[str, Moments]:
        return {"observations": self._observations, "rewards": self._rewards}

    def _check_finite(self, figures: dict[str, float], update: int) -> None:
        faults = [name for name in FIGURES[:3] if not np.isfinite(figures[name])]
        if faults or not all(parameter.isfinite().all() for parameter in self.networks.parameters()):
            raise UnfixableError(
                f"the loss is NaN or infinite ({', '.join(faults) or 'its gradient'}) at step "
                f"{(update + 1) * self._training.round_steps}; try a lower learningRate, or normalize"
            )
