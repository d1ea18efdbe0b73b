"""PPO with an auxiliary loss: from its features and its action, the network also predicts the next observation.

Rollcast trains and saves the module that this class adds, on the learner's device, and with several learners too.
"""

import torch
from torch import Tensor, nn

from rollcast.algorithms import PPO, AlgorithmConfig, PPOSamples, UpdateContext


class PredictivePPO(PPO):
    def __init__(self, config: AlgorithmConfig, weight: float = 1.0) -> None:
        """The job's `config` gives the keyword arguments."""
        super().__init__(config)
        self.weight = weight
        inputs = self.networks.feature_size + self.spaces.action.width
        self.predictor = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, self.spaces.observation.size))

    def loss(self, samples: PPOSamples, context: UpdateContext) -> tuple[Tensor, dict[str, Tensor]]:
        # The trunk, which is the LSTM in this job, runs once for both losses.
        encoded = self.networks.encode(samples.observations)
        loss, metrics = super().loss(samples._replace(observations=encoded), context)

        actions = samples.actions.reshape(len(encoded.rows), -1).float()
        predicted = self.predictor(torch.cat([encoded.rows, actions], dim=1))
        errors = (predicted - samples.next_observations.rows).square().mean(dim=1)
        prediction_loss = (errors * (1 - samples.terminated)).mean()
        return loss + self.weight * prediction_loss, metrics | {"predictionLoss": prediction_loss}
