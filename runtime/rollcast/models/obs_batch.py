"""A batch of observations, as the torch networks take it."""

from typing import NamedTuple

import torch
from torch import Tensor

MASKED_LOGIT = -1e30
"""The logit of an action that is not allowed. It is not -inf, whose product with a probability of 0 is NaN."""


class Sequences(NamedTuple):
    """How the rows of a batch form sequences, for an LSTM. A sequence is the steps of one episode in one rollout."""

    sequence: Tensor
    """`[B]`: the number of each row's sequence."""
    position: Tensor
    """`[B]`: each row's time step within its sequence."""
    initial_state: Tensor
    """`[sequences, recurrent_size]`: the recurrent state before each sequence's first step."""

    def select(self, chosen: Tensor) -> "Sequences":
        """Returns the sequences of the rows with these indices, numbered anew from 0."""
        kept, sequence = torch.unique(self.sequence[chosen], return_inverse=True)
        return Sequences(sequence, self.position[chosen], self.initial_state[kept])


class ObsBatch(NamedTuple):
    """A batch of B observations on the learner's device, ready for the methods of `ActorCritic`."""

    rows: Tensor
    """`[B, obs]`, float32: all parts of the observation but images, flattened and normalized. Choices are one-hot."""
    action_mask: Tensor | None = None
    """`[B, options]`, true where a discrete option is allowed. It is None if the environment has no masks."""
    images: tuple[Tensor, ...] = ()
    """`[B, ...]` for each image, in the environment's own dtype and order of axes. As floats they would be larger."""
    sequences: Sequences | None = None
    """How the rows form sequences. It is None unless the policy has an LSTM."""
    encoded: bool = False
    """Whether `rows` are already the trunk's features."""
    critic_rows: Tensor | None = None
    """`[B, n]`, like `rows`: what `network.criticOnly` and `agents.critic` give the critic alone. Otherwise None."""

    @property
    def for_critic(self) -> Tensor:
        """`rows`, followed by any `critic_rows`."""
        return self.rows if self.critic_rows is None else torch.cat([self.rows, self.critic_rows], 1)

    @property
    def forbidden(self) -> Tensor | None:
        """The opposite of `action_mask`: true where an action is not allowed."""
        return None if self.action_mask is None else ~self.action_mask

    def select(self, chosen: Tensor) -> "ObsBatch":
        """Returns the rows with the indices `chosen`. With an LSTM, a row needs the earlier rows of its sequence."""
        return ObsBatch(
            self.rows.index_select(0, chosen := chosen.to(self.rows.device)),
            None if self.action_mask is None else self.action_mask[chosen],
            tuple(image.index_select(0, chosen) for image in self.images),
            self.sequences.select(chosen) if self.sequences else None,
            self.encoded,
            None if self.critic_rows is None else self.critic_rows[chosen],
        )

    def masked(self, scores: Tensor) -> Tensor:
        """Returns logits or Q values `[B, actions]`, with a very low one for each action that is not allowed."""
        return scores if (forbidden := self.forbidden) is None else scores.masked_fill(forbidden, MASKED_LOGIT)

    def detached(self) -> "ObsBatch":
        """Returns the same batch, from which no gradient flows back into the trunk."""
        return self._replace(rows=torch.detach(self.rows))
