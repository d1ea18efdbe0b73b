"""DDPG (Lillicrap et al., 2016). Its job asks for a deterministic action head with noise, and for a replay buffer."""

import copy

import torch

import rollcast


class DDPG(rollcast.CustomAlgorithm[rollcast.ActorTwinCritics]):
    def __init__(self, network: rollcast.ActorTwinCritics, rate: float = 1e-3, tau: float = 0.01) -> None:
        super().__init__(network)
        self.target, self.tau = copy.deepcopy(network).requires_grad_(False), tau
        self.actor_optimizer = torch.optim.Adam(network.policy.parameters(), rate)
        self.critic_optimizer = torch.optim.Adam(network.critic.parameters(), rate)

    def learn(self, batch: rollcast.Batch) -> dict[str, float]:
        """It is called for each gradient step, with a batch from the replay buffer. It uses only the first critic."""
        next_q = self.target(batch.next_observations, self.target.act(batch.next_observations))[:, 0]
        q_values = self.network(batch.observations, batch.actions)[:, 0]
        value_loss = (q_values - (batch.rewards + batch.discounts * next_q)).square().mean()
        self.step(self.critic_optimizer, value_loss)

        policy_loss = -self.network(batch.observations, self.network.act(batch.observations))[:, 0].mean()
        self.step(self.actor_optimizer, policy_loss)

        for target, online in zip(self.target.parameters(), self.network.parameters(), strict=True):
            target.lerp_(online.detach(), self.tau)
        return {"valueLoss": value_loss.item(), "policyLoss": policy_loss.item()}

    def step(self, optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
        self.network.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
