"""A batch of observations, as the torch networks take them."""

from typing import NamedTuple

import torch
from torch import Tensor

# Not infinity, whose product with a probability of 0 is NaN.
RULED_OUT = -1e30


class Threads(NamedTuple):
    """For a recurrent policy: a thread is the steps of one episode within one rollout."""

    thread: Tensor
    """Each row's."""
    place: Tensor
    """Each row's, within its thread."""
    memory: Tensor
    """Each thread's, before its first step."""

    def select(self, chosen: Tensor) -> "Threads":
        kept, thread = torch.unique(self.thread[chosen], return_inverse=True)
        return Threads(thread, self.place[chosen], self.memory[kept])


class Seen(NamedTuple):
    rows: Tensor
    """All but the images."""
    forbidden: Tensor | None = None
    images: tuple[Tensor, ...] = ()
    """In their own dtype and order of axes, which takes a quarter of the memory of floats."""
    threads: Threads | None = None
    encoded: bool = False
    """`rows` have been through the trunk."""

    def select(self, chosen: Tensor) -> "Seen":
        """These rows. With threads, a row needs the earlier ones of its own."""
        return Seen(
            self.rows.index_select(0, chosen := chosen.to(self.rows.device)),
            None if self.forbidden is None else self.forbidden[chosen],
            tuple(image.index_select(0, chosen) for image in self.images),
            self.threads.select(chosen) if self.threads else None,
            self.encoded,
        )

    def masked(self, scores: Tensor) -> Tensor:
        return scores if self.forbidden is None else scores.masked_fill(self.forbidden, RULED_OUT)

    def detached(self) -> "Seen":
        return self._replace(rows=torch.detach(self.rows))
