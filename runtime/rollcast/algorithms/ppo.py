"""Proximal policy optimization (Schulman et al., 2017), with the clipped objective."""

from collections.abc import Sequence

import numpy as np
import torch

from rollcast.algorithms.base import Figures, Lesson, means, tensor
from rollcast.algorithms.batch import advantages
from rollcast.algorithms.on_policy import OnPolicy
from rollcast.algorithms.seen import Seen
from rollcast.algorithms.threads import whole_threads
from rollcast.envs.cast import Part
from rollcast.envs.rollout import Track
from rollcast.envs.seeds import Purpose
from rollcast.spec.algorithms import value_at
from rollcast.spec.training import Training

FIGURES = ("policyLoss", "valueLoss", "entropy", "approximateKl", "clipFraction")


class PPO(OnPolicy):
    def __init__(self, training: Training, part: Part, index: int) -> None:
        assert training.algorithm.ppo
        self._settings = training.algorithm.ppo
        super().__init__(training, part, index, self._settings.initial_log_std)

    def _learn(self, tracks: list[Track], lesson: Lesson) -> Figures:
        if not tracks:
            return {}
        settings, progress = self._settings, lesson.progress
        learning_rate, clip_range = value_at(settings.learning_rate, progress), value_at(settings.clip_range, progress)
        entropy_coefficient = value_at(settings.entropy_coefficient, progress)
        track, everything, values, final_values = self._appraise(tracks)
        estimates = advantages(track, values, final_values, settings.gamma, settings.gae_lambda)
        columns = [tensor(a[track.valid]) for a in (track.actions, track.log_probs, estimates, estimates + values[:-1])]
        generator, figures = self._stream(Purpose.MINIBATCHES, lesson.update), []

        for _ in range(settings.epochs):
            for chosen in _minibatches(everything, settings.minibatch_size, generator):
                seen = self.networks.encode(everything.select(chosen))
                actions, old_log_probs, advantage, targets = (column.index_select(0, chosen) for column in columns)
                if len(chosen) > 1:
                    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
                log_probs, entropy = self.networks.judge(seen, actions)
                log_ratio = log_probs - old_log_probs
                ratio = log_ratio.exp()
                clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
                policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
                value_loss = torch.nn.functional.mse_loss(self.networks.values(seen), targets)
                loss = policy_loss + settings.value_coefficient * value_loss
                if entropy_coefficient:
                    loss = loss - entropy_coefficient * entropy
                self._adam.descend(loss, learning_rate, settings.max_grad_norm)
                with torch.no_grad():
                    drift = (ratio - 1 - log_ratio).mean(), (ratio != clipped).float().mean()
                figures.append([policy_loss.detach(), value_loss.detach(), entropy.detach(), *drift])
                lesson.breathe()
        return means(FIGURES, figures) | {"learningRate": learning_rate}


def _minibatches(seen: Seen, size: int, generator: np.random.Generator) -> Sequence[torch.Tensor]:
    if seen.threads:
        return [torch.from_numpy(rows) for rows in whole_threads(seen.threads.thread.numpy(), size, generator)]
    return torch.split(torch.from_numpy(generator.permutation(len(seen.rows))), size)
