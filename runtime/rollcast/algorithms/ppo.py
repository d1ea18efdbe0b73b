"""Proximal policy optimization (Schulman et al., 2017), with the clipped objective."""

import torch

from rollcast.algorithms.base import Figures, Lesson
from rollcast.algorithms.batch import advantages, steps_in
from rollcast.algorithms.minibatches import deal
from rollcast.algorithms.on_policy import OnPolicy
from rollcast.algorithms.seat import ALONE, Seat, array_of
from rollcast.envs.seeds import Purpose
from rollcast.envs.spec import PolicyGroup
from rollcast.envs.trajectory import Trajectory
from rollcast.spec.algorithms import value_at
from rollcast.spec.training import Training

FIGURES = ("policyLoss", "valueLoss", "entropy", "approximateKl", "clipFraction")


class PPO(OnPolicy):
    def __init__(self, training: Training, part: PolicyGroup, index: int, seat: Seat = ALONE) -> None:
        assert training.algorithm.ppo
        self._settings = training.algorithm.ppo
        super().__init__(training, part, index, seat, self._settings.initial_log_std)

    def _learn(self, tracks: list[Trajectory], lesson: Lesson) -> Figures:
        if not tracks:
            return {}
        settings, progress = self._settings, lesson.progress
        learning_rate, clip_range = value_at(settings.learning_rate, progress), value_at(settings.clip_range, progress)
        entropy_coefficient = value_at(settings.entropy_coefficient, progress)
        track, everything, values, final_values, share = self._appraise(tracks)
        seat, valid, steps = self._seat, track.valid, steps_in(tracks)
        estimates = advantages(track, values, final_values, settings.gamma, settings.gae_lambda)[valid]
        columns = [seat.tensor(a[valid]) for a in (track.actions, track.log_probs)]
        columns.append(seat.tensor(estimates + values[:-1][valid]))
        threads = array_of(everything.threads.thread) if everything.threads else None
        generator, figures, shares = self._stream(Purpose.MINIBATCHES, lesson.update), [], []

        for _ in range(settings.epochs):
            for hand in deal(estimates, threads, settings.minibatch_size, steps, share, seat, generator):
                chosen, advantage = seat.tensor(hand.rows), seat.tensor(hand.advantages)
                seen = self.networks.encode(everything.select(chosen))
                actions, old_log_probs, targets = (column.index_select(0, chosen) for column in columns)
                log_probs, entropy = self.networks.judge(seen, actions)
                log_ratio = log_probs - old_log_probs
                ratio = log_ratio.exp()
                clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
                policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
                value_loss = torch.nn.functional.mse_loss(self.networks.values(seen), targets)
                loss = policy_loss + settings.value_coefficient * value_loss
                if entropy_coefficient:
                    loss = loss - entropy_coefficient * entropy
                self._adam.descend(loss, learning_rate, settings.max_grad_norm, hand.share)
                with torch.no_grad():
                    drift = (ratio - 1 - log_ratio).mean(), (ratio != clipped).float().mean()
                figures.append([policy_loss.detach(), value_loss.detach(), entropy.detach(), *drift])
                shares.append(hand.share)
                lesson.breathe()
        return self._means(FIGURES, figures, shares) | {"learningRate": learning_rate}
