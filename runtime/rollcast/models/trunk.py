"""The trunk: the layers that a policy and its critic share. It is an encoder of the observation, and perhaps an LSTM.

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

from rollcast.envs.spaces import Array, Spaces
from rollcast.errors import UnfixableError
from rollcast.models.custom_encoder import CustomEncoder
from rollcast.models.devices import CPU, seed_torch
from rollcast.models.encoders import BuiltInEncoder, check_layer_size
from rollcast.models.obs_batch import ObsBatch
from rollcast.policies.weights import TrunkSpec

# Without gradients, images are encoded this many at a time, or a whole round's would be in memory as floats at once.
_CHUNK_ROWS = 512


class Trunk(nn.Module):
    """An encoder, followed by an LSTM if the job has one.

    The LSTM's output is appended to the encoder's features, so that the present observation need not pass through it.
    """

    def __init__(self, spaces: Spaces, spec: TrunkSpec, generator: torch.Generator | None) -> None:
        """Pass no generator if the weights are about to be replaced."""
        super().__init__()
        with torch.random.fork_rng(devices=[]):  # A user's layers draw their weights from the global generator.
            torch.default_generator.manual_seed(int(torch.randint(2**62, (), generator=generator)) if generator else 0)
            self.encoder = (CustomEncoder if spec.custom else BuiltInEncoder)(spaces.observation, spec)
            check_layer_size("network.lstm", 4 * spec.lstm, max(spec.lstm, self.encoder.width))
            self.lstm = nn.LSTM(self.encoder.width, spec.lstm) if spec.lstm else None
        self.width = self.encoder.width + spec.lstm
        """The number of features that it gives for each observation."""
        if generator:
            self._initialize(generator)

    def forward(self, batch: ObsBatch) -> Tensor:
        """Returns the features `[B, width]` of a batch for learning, in which an LSTM runs over whole sequences."""
        if torch.is_grad_enabled() or not batch.images:
            features = self.encoder.forward(batch.rows, batch.images)
        else:
            chunks = zip(*(torch.split(part, _CHUNK_ROWS) for part in (batch.rows, *batch.images)), strict=True)
            features = torch.cat([self.encoder.forward(rows, images) for rows, *images in chunks])
        if self.lstm is None:
            return features
        assert batch.sequences
        sequence, position, initial_state = batch.sequences
        padded = features.new_zeros(int(position.max()) + 1, len(initial_state), features.shape[1])
        state = tuple(half.contiguous() for half in initial_state[None].chunk(2, 2))
        outputs, _ = self.lstm(padded.index_put((position, sequence), features), state)
        return torch.cat([features, outputs[position, sequence]], 1)

    def step(self, rows: Tensor, images: Sequence[Tensor], state: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Takes one step in each of B episodes, for acting. Returns the features `[B, width]` and the next state.

        The recurrent state is `[B, recurrent_size]`, or None without an LSTM.
        """
        features = self.encoder.forward(rows, images)
        if self.lstm is None:
            return features, None
        assert state is not None
        hidden, cell = state.chunk(2, 1)
        input_weight, hidden_weight, input_bias, hidden_bias = self.lstm.parameters()
        linear = nn.functional.linear
        gates = linear(features, input_weight, input_bias) + linear(hidden, hidden_weight, hidden_bias)
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        hidden = output_gate.sigmoid() * cell.tanh()
        return torch.cat([features, hidden], 1), torch.cat([hidden, cell], 1)

    def _initialize(self, generator: torch.Generator) -> None:
        built_in = [] if isinstance(self.encoder, CustomEncoder) else [(self.encoder, math.sqrt(2))]
        for module, gain in [*built_in, *([(self.lstm, 1.0)] if self.lstm else [])]:
            for parameter in module.parameters():
                nn.init.orthogonal_(parameter, gain, generator) if parameter.ndim > 1 else nn.init.zeros_(parameter)
        if self.lstm:  # With a forget gate's bias of 1, it starts out keeping most of its state.
            nn.init.ones_(self.lstm.get_parameter("bias_hh_l0").detach().chunk(4)[1])


def encode(trunk: Trunk | None, batch: ObsBatch) -> ObsBatch:
    """Returns a batch whose rows are the trunk's features, unless there is no trunk or they already are."""
    return batch if trunk is None or batch.encoded else ObsBatch(trunk.forward(batch), batch.action_mask, encoded=True)


class InferenceTrunk:
    """One version of a trunk for acting, which takes and returns NumPy arrays."""

    def __init__(self, spaces: Spaces, spec: TrunkSpec, weights: Mapping[str, Array]) -> None:
        self._custom = bool(spec.custom)
        self.module = copy.deepcopy(_template(spaces, tuple(part.image for part in spaces.observation.parts), spec))
        try:
            self.module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        except RuntimeError as error:
            raise UnfixableError(f"the policy does not fit the network {spec.custom or 'it names'}: {error}") from None

    def step(self, rows: Array, images: Sequence[Array], state: Array | None) -> tuple[Array, Array | None]:
        """The same as `Trunk.step`, on the CPU."""
        with self.seeded_by(rows, images):
            before = None if state is None else torch.tensor(state)
            features, after = self.module.step(torch.tensor(rows), [torch.tensor(image) for image in images], before)
        return np.array(features.numpy()), None if after is None else after.numpy()

    @contextmanager
    def seeded_by(self, rows: Array, images: Sequence[Array], device: torch.device = CPU) -> Iterator[None]:
        """Turns gradients off, and seeds a user's network from its inputs, so it draws the same noise on any worker.

        The generators are restored afterwards, because a learner may answer an actor in the middle of an update.
        """
        with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else [], enabled=self._custom):
            if self._custom:
                seed_torch(crc32(b"".join(array.tobytes() for array in (rows, *images))), device)
            yield


@lru_cache(maxsize=64)
def _template(spaces: Spaces, _images: object, spec: TrunkSpec) -> Trunk:
    """It is cached because a user's constructor may be slow, and an actor gets a new version every round."""
    return Trunk(spaces, spec, None)
