"""What PPO, IMPALA and a user's own algorithm share: an actor and a critic that learn from fresh tracks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rollcast.algorithms.adam import Adam
from rollcast.algorithms.base import Algorithm, tensor
from rollcast.algorithms.networks import ActorCritic
from rollcast.algorithms.seen import Seen, Threads
from rollcast.algorithms.threads import threads_of
from rollcast.envs.cast import Part
from rollcast.envs.rollout import Track
from rollcast.envs.spaces import Array
from rollcast.spec.training import Training


class Appraised(NamedTuple):
    track: Track
    """With its rewards as training sees them."""
    seen: Seen
    """A row for each of its valid steps."""
    values: Array
    final_values: Array


class ActorCriticAlgorithm(Algorithm):
    networks: ActorCritic

    def __init__(self, training: Training, part: Part, index: int, initial_log_std: float) -> None:
        super().__init__(training, part, index)
        self.networks = ActorCritic(part.spaces, training.network, initial_log_std, self._initializer)

    def _appraise(self, tracks: Sequence[Track]) -> Appraised:
        track = self._take_in(tracks)
        records = track.observations.reshape(-1, *self._spaces.record_shape)
        seen = self._seen(np.concatenate([records, track.final_observations]))
        if track.memory is not None:
            seen = seen._replace(threads=Threads(*map(tensor, threads_of(track))))
        with torch.no_grad():
            values, final_values = np.split(self.networks.values(seen).double().numpy(), [len(records)])
        return Appraised(
            replace(track, rewards=self._scaled(track.rewards)),
            seen.select(torch.from_numpy(np.flatnonzero(track.valid))),
            values.reshape(track.observations.shape[:2]),
            final_values,
        )


class OnPolicy(ActorCriticAlgorithm):
    def __init__(self, training: Training, part: Part, index: int, initial_log_std: float) -> None:
        super().__init__(training, part, index, initial_log_std)
        self._adam = Adam(self.networks)

    def _other_tensors(self) -> Mapping[str, Mapping[str, Tensor]]:
        return {"adam": self._adam.tensors()}
