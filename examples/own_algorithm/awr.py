"""Advantage-weighted regression (Peng et al., 2019), without its replay buffer.

It has no code for saving or for faults: Rollcast checkpoints the network and every attribute.
"""

import torch

import rollcast


class AWR(rollcast.CustomAlgorithm):
    def __init__(
        self, network: rollcast.ActorCritic, rate: float = 1e-3, temperature: float = 0.5, epochs: int = 4
    ) -> None:
        """The job's `config` gives the keyword arguments."""
        super().__init__(network)
        self.optimizer = torch.optim.Adam(network.parameters(), rate)
        self.temperature, self.epochs = temperature, epochs
        self.gradient_steps = 0

    def learn(self, batch: rollcast.Batch) -> dict[str, float]:
        advantages, returns = batch.advantages(0.9)
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        weights = (advantages / self.temperature).exp().clamp(max=20)

        for _ in range(self.epochs):
            # Rollcast seeds the global generators before each update, so this is the same after a crash.
            for rows in torch.split(torch.randperm(len(batch)), 128):
                observations = batch.observations.select(rows)
                log_probs, entropy = self.network.evaluate_actions(observations, batch.actions[rows])
                policy_loss = -(weights[rows] * log_probs).mean()
                value_loss = (self.network.values(observations) - returns[rows]).square().mean()
                self.optimizer.zero_grad()
                torch.autograd.backward(policy_loss + value_loss)
                self.optimizer.step()
                self.gradient_steps += 1

        metrics = {"policyLoss": policy_loss.item(), "valueLoss": value_loss.item(), "entropy": entropy.item()}
        return metrics | {"gradientSteps": self.gradient_steps}
