"""IMPALA (Espeholt et al., 2018): one gradient step for each batch of rollouts, with V-trace targets."""

import numpy as np
import torch

from rollcast.algorithms.base import Figures, Lesson
from rollcast.algorithms.batch import v_trace
from rollcast.algorithms.on_policy import OnPolicy
from rollcast.algorithms.seat import ALONE, Seat, array_of
from rollcast.envs.spec import PolicyGroup
from rollcast.envs.trajectory import Trajectory
from rollcast.spec.algorithms import value_at
from rollcast.spec.training import Training

FIGURES = ("policyLoss", "valueLoss", "entropy")
# Any ratio beyond it is clipped anyway, and its exponential could overflow.
_MAX_LOG_RATIO = 80.0


class IMPALA(OnPolicy):
    def __init__(self, training: Training, part: PolicyGroup, index: int, seat: Seat = ALONE) -> None:
        assert training.algorithm.impala
        self._settings = training.algorithm.impala
        super().__init__(training, part, index, seat, self._settings.initial_log_std)

    def _learn(self, tracks: list[Trajectory], lesson: Lesson) -> Figures:
        settings, tensor, figures, shares = self._settings, self._seat.tensor, [], []
        learning_rate = value_at(settings.learning_rate, lesson.progress)
        entropy_coefficient = value_at(settings.entropy_coefficient, lesson.progress)

        for start in range(0, len(tracks), settings.batch_shards):
            track, seen, values, final_values, share = self._appraise(tracks[start : start + settings.batch_shards])
            seen = self.networks.encode(seen)
            valid, ratios = track.valid, np.ones_like(track.rewards)
            log_probs, entropy = self.networks.judge(seen, tensor(track.actions[valid]))
            ratios[valid] = np.exp(np.minimum(array_of(log_probs) - track.log_probs[valid], _MAX_LOG_RATIO))
            clips = settings.rho_clip, settings.c_clip
            targets, advantage = v_trace(track, values, final_values, ratios, settings.gamma, *clips)
            policy_loss = -(log_probs * tensor(advantage[valid])).mean()
            value_loss = torch.nn.functional.mse_loss(self.networks.values(seen), tensor(targets[valid]))
            loss = policy_loss + settings.value_coefficient * value_loss - entropy_coefficient * entropy
            self._adam.descend(loss, learning_rate, settings.max_grad_norm, share)
            shares.append(share)
            figures.append([policy_loss.detach(), value_loss.detach(), entropy.detach()])
            lesson.breathe()
        return self._means(FIGURES, figures, shares) | {"learningRate": learning_rate}
