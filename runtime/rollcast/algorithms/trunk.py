"""What a policy and its critic share, if anything: an encoder of the observation, and an LSTM after it.

An actor imports this module, and torch with it, only for a policy that has a trunk.
"""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.encoders import BuiltInEncoder, CustomEncoder, check_weights
from rollcast.algorithms.seat import CPU, seed_torch
from rollcast.algorithms.seen import Seen
from rollcast.algorithms.trunk_plan import TrunkPlan
from rollcast.envs.spaces import Array, Spaces
from rollcast.errors import UnfixableError

# Without gradients, a whole round's images would otherwise be in memory as floats at once.
_CHUNK_ROWS = 512


class Trunk(nn.Module):
    def __init__(self, spaces: Spaces, plan: TrunkPlan, generator: torch.Generator | None) -> None:
        """Without a generator, its weights are about to be replaced."""
        super().__init__()
        with torch.random.fork_rng(devices=[]):  # A user's layers draw their weights from the global generator.
            torch.default_generator.manual_seed(int(torch.randint(2**62, (), generator=generator)) if generator else 0)
            self.encoder = (CustomEncoder if plan.custom else BuiltInEncoder)(spaces.observation, plan)
            check_weights("network.lstm", 4 * plan.lstm, max(plan.lstm, self.encoder.width))
            self.lstm = nn.LSTM(self.encoder.width, plan.lstm) if plan.lstm else None
        self.width = self.encoder.width + plan.lstm
        if generator:
            self._initialize(generator)

    def forward(self, seen: Seen) -> Tensor:
        """With an LSTM, its output comes after the features, so that the present need not pass through the memory."""
        if torch.is_grad_enabled() or not seen.images:
            features = self.encoder.forward(seen.rows, seen.images)
        else:
            chunks = zip(*(torch.split(part, _CHUNK_ROWS) for part in (seen.rows, *seen.images)), strict=True)
            features = torch.cat([self.encoder.forward(rows, images) for rows, *images in chunks])
        if self.lstm is None:
            return features
        assert seen.threads
        thread, place, memory = seen.threads
        padded = features.new_zeros(int(place.max()) + 1, len(memory), features.shape[1])
        state = tuple(half.contiguous() for half in memory[None].chunk(2, 2))
        outputs, _ = self.lstm(padded.index_put((place, thread), features), state)
        return torch.cat([features, outputs[place, thread]], 1)

    def step(self, rows: Tensor, images: Sequence[Tensor], memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step of each of several episodes: the features, and the memory after it."""
        features = self.encoder.forward(rows, images)
        if self.lstm is None:
            return features, memory
        output, cell = memory.chunk(2, 1)
        from_input, from_output, *biases = self.lstm.parameters()
        gates = nn.functional.linear(features, from_input, biases[0]) + nn.functional.linear(
            output, from_output, biases[1]
        )
        admit, keep, news, show = gates.chunk(4, 1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * news.tanh()
        output = show.sigmoid() * cell.tanh()
        return torch.cat([features, output], 1), torch.cat([output, cell], 1)

    def _initialize(self, generator: torch.Generator) -> None:
        ours = [] if isinstance(self.encoder, CustomEncoder) else [(self.encoder, math.sqrt(2))]
        for module, gain in [*ours, *([(self.lstm, 1.0)] if self.lstm else [])]:
            for parameter in module.parameters():
                nn.init.orthogonal_(parameter, gain, generator) if parameter.ndim > 1 else nn.init.zeros_(parameter)
        if self.lstm:  # It starts out keeping most of what it has.
            nn.init.ones_(self.lstm.get_parameter("bias_hh_l0").detach().chunk(4)[1])


def encoded(trunk: Trunk | None, seen: Seen) -> Seen:
    return seen if trunk is None or seen.encoded else Seen(trunk.forward(seen), seen.forbidden, encoded=True)


class ActingTrunk:
    """One version of a trunk, from arrays to arrays."""

    def __init__(self, spaces: Spaces, plan: TrunkPlan, weights: Mapping[str, Array]) -> None:
        self._custom = bool(plan.custom)
        self.module = copy.deepcopy(_template(spaces, tuple(part.image for part in spaces.observation.parts), plan))
        try:
            self.module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        except RuntimeError as error:
            raise UnfixableError(f"the policy does not fit the network {plan.custom or 'it names'}: {error}") from None

    def step(self, rows: Array, images: Sequence[Array], memory: Array) -> tuple[Array, Array]:
        with self.repeatable(rows, images):
            results = self.module.step(torch.tensor(rows), [torch.tensor(i) for i in images], torch.tensor(memory))
        return np.array(results[0].numpy()), results[1].numpy()

    @contextmanager
    def repeatable(self, rows: Array, images: Sequence[Array], device: torch.device = CPU) -> Iterator[None]:
        """A user's network draws the same noise wherever it runs. A learner that answers in the middle of an update
        keeps its own generators as they were."""
        with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else [], enabled=self._custom):
            if self._custom:
                seed_torch(crc32(b"".join(array.tobytes() for array in (rows, *images))), device)
            yield


@lru_cache(maxsize=64)
def _template(spaces: Spaces, _images: object, plan: TrunkPlan) -> Trunk:
    """A user's constructor may be slow, and an actor gets a new version every round."""
    return Trunk(spaces, plan, None)
