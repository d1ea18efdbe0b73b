"""What PPO, IMPALA and a user's own algorithm share: an actor and a critic that learn from fresh tracks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rollcast.algorithms.adam import Adam
from rollcast.algorithms.base import Algorithm
from rollcast.algorithms.batch import join, steps_in
from rollcast.algorithms.networks import ActorCritic
from rollcast.algorithms.seat import Seat, array_of
from rollcast.algorithms.seen import Seen, Threads
from rollcast.algorithms.threads import threads_of
from rollcast.envs.spaces import Array
from rollcast.envs.spec import PolicyGroup
from rollcast.envs.trajectory import Trajectory
from rollcast.spec.training import Training


class Appraised(NamedTuple):
    track: Trajectory
    """With its rewards as training sees them."""
    seen: Seen
    """A row for each of its valid steps."""
    values: Array
    final_values: Array
    share: float
    """Its part of all learners' steps. With 0, it is borrowed, so that this learner can go through the motions."""


class ActorCriticAlgorithm(Algorithm):
    networks: ActorCritic

    def __init__(self, training: Training, part: PolicyGroup, index: int, seat: Seat, initial_log_std: float) -> None:
        super().__init__(training, part, index, seat)
        self.networks = ActorCritic(part.spaces, training.network, initial_log_std, self._initializer).to(seat.device)

    def _appraise(self, tracks: Sequence[Trajectory]) -> Appraised:
        """This learner's own of these tracks."""
        self._take_in(tracks)
        seat, own = self._seat, self._seat.own(tracks)
        track = join(own or tracks[:1])
        records = track.observations.reshape(-1, *self._spaces.packed_shape)
        seen = self._seen(np.concatenate([records, track.final_observations]))
        if track.recurrent_state is not None:
            seen = seen._replace(threads=Threads(*map(seat.tensor, threads_of(track))))
        with torch.no_grad():
            values, final_values = np.split(array_of(self.networks.values(seen)).astype(float), [len(records)])
        return Appraised(
            replace(track, rewards=self._scaled(track.rewards)),
            seen.select(seat.tensor(np.flatnonzero(track.valid))),
            values.reshape(track.observations.shape[:2]),
            final_values,
            steps_in(own) / steps_in(tracks),
        )


class OnPolicy(ActorCriticAlgorithm):
    def __init__(self, training: Training, part: PolicyGroup, index: int, seat: Seat, initial_log_std: float) -> None:
        super().__init__(training, part, index, seat, initial_log_std)
        self._adam = Adam(self.networks, seat)

    def _other_tensors(self) -> Mapping[str, Mapping[str, Tensor]]:
        return {"adam": self._adam.tensors()}
