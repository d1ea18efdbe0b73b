"""The trunk: the layers that a policy and its critic share. It is an encoder of the observation, and perhaps an LSTM.

An actor imports this module, and torch with it, only for a policy that has a trunk.
"""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.arithmetic import torch_is_pinned
from rollcast.envs import global_generators
from rollcast.envs.spaces import Array, Spaces
from rollcast.errors import UnfixableError, is_machine_failure
from rollcast.models.custom_encoder import CustomEncoder
from rollcast.models.devices import CPU, seed_torch, to_numpy
from rollcast.models.encoders import BuiltInEncoder, check_layer_size
from rollcast.models.network_attributes import NO_CHANGES, TemplateAttributes, signatures
from rollcast.models.obs_batch import ObsBatch
from rollcast.policies.weights import ATTRIBUTES, TrunkSpec

# Without gradients, images are encoded this many at a time, or a whole round's would be in memory as floats at once.
_CHUNK_ROWS = 512


class Trunk(nn.Module):
    """An encoder, followed by an LSTM if the job has one.

    The LSTM's output is appended to the encoder's features, so that the present observation need not pass through it.
    """

    def __init__(self, spaces: Spaces, spec: TrunkSpec, generator: torch.Generator | None) -> None:
        """Pass no generator if the weights are about to be replaced."""
        super().__init__()
        self._spaces, self._spec = spaces, spec
        if torch_is_pinned():  # These two libraries cut a convolution into blocks by the size of the CPU's caches.
            torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
            torch.backends.nnpack.set_flags(False)  # type: ignore[no-untyped-call]
        # A user's layers draw their weights from the global generators.
        with global_generators.all_seeded(int(torch.randint(2**62, (), generator=generator)) if generator else 0):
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
        if batch.sequences is None:
            raise ValueError("the LSTM cannot run on this batch, because its rows do not form sequences")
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

    @property
    def user_module(self) -> nn.Module:
        """The job's `network.custom`, which it must have."""
        assert isinstance(self.encoder, CustomEncoder)
        return self.encoder.module

    def changed_attributes(self) -> Array:
        """Returns what a user's network holds beside its weights: see `network_attributes`. It may be empty."""
        attributes = _template(self._spaces, self._spec).attributes
        return attributes.changes_in(self.user_module) if attributes else NO_CHANGES

    def restore_attributes(self, changes: Array) -> list[str]:
        """Takes what `changed_attributes` returned. Returns the names of any attributes that cannot be restored."""
        attributes = _template(self._spaces, self._spec).attributes
        return attributes.restore(self.user_module, changes) if attributes else []

    def _initialize(self, generator: torch.Generator) -> None:
        built_in = [] if isinstance(self.encoder, CustomEncoder) else [(self.encoder, math.sqrt(2))]
        for module, gain in [*built_in, *([(self.lstm, 1.0)] if self.lstm else [])]:
            for parameter in module.parameters():
                nn.init.orthogonal_(parameter, gain, generator) if parameter.ndim > 1 else nn.init.zeros_(parameter)
        if self.lstm:  # With a forget gate's bias of 1, it starts out keeping most of its state.
            nn.init.ones_(self.lstm.get_parameter("bias_hh_l0").detach().chunk(4)[1])


def encode(trunk: Trunk | None, batch: ObsBatch) -> ObsBatch:
    """Returns a batch whose rows are the trunk's features, unless there is no trunk or they already are."""
    if trunk is None or batch.encoded:
        return batch
    return ObsBatch(trunk.forward(batch), batch.action_mask, encoded=True, critic_rows=batch.critic_rows)


class InferenceTrunk:
    """One version of a trunk for acting, which takes and returns NumPy arrays."""

    def __init__(self, spaces: Spaces, spec: TrunkSpec, weights: Mapping[str, Array]) -> None:
        self._custom, self._weights = bool(spec.custom), dict(weights)
        self._attributes = self._weights.pop(ATTRIBUTES, NO_CHANGES)
        self.module = copy.deepcopy(_template(spaces, spec).trunk)
        try:
            self._load()
        except RuntimeError as error:
            if is_machine_failure(error):
                raise
            raise UnfixableError(f"the policy does not fit the network {spec.custom or 'it names'}: {error}") from None

    def reset(self) -> None:
        """Undoes whatever a user's network has changed in itself while acting. Call it before each rollout.

        Otherwise a rollout would depend on which others its actor had collected before it.
        """
        if self._custom and self._marks() != self._loaded_marks:
            self._load()

    def _load(self) -> None:
        self.module.load_state_dict({name: torch.tensor(array) for name, array in self._weights.items()})
        self.module.restore_attributes(self._attributes)
        self._loaded_marks = self._marks() if self._custom else None

    def _marks(self) -> object:
        module = self.module.user_module
        return signatures(module), [to_numpy(buffer).tobytes() for buffer in module.buffers()]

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
        if not self._custom:
            with torch.no_grad():
                yield
            return
        seed = crc32(b"".join(array.tobytes() for array in (rows, *images)))
        gpus = [device] if device.type == "cuda" else []
        # On an actor, the shard has isolated the generators already, and swaps only those that are in use.
        with (
            global_generators.isolated(always=True),
            global_generators.seeded(seed),
            torch.no_grad(),
            torch.random.fork_rng(gpus),
        ):
            seed_torch(seed, device)
            yield


def template_fingerprint(spaces: Spaces, spec: TrunkSpec) -> str:
    """Returns a hash of what a user's network computes in this process, which shows if two run different code."""
    return _template(spaces, spec).fingerprint


def is_repeatable(spaces: Spaces, spec: TrunkSpec) -> bool:
    """Builds a user's network twice with the same seed, and returns whether both compute the same in training."""
    return len({_sample(Trunk(spaces, spec, None), spaces, training=True) for _ in range(2)}) == 1


class _Template(NamedTuple):
    trunk: Trunk
    attributes: TemplateAttributes | None
    fingerprint: str


def _template(spaces: Spaces, spec: TrunkSpec) -> _Template:
    return _cached_template(spaces, tuple(part.image for part in spaces.observation.parts), spec)


@lru_cache(maxsize=64)
def _cached_template(spaces: Spaces, _images: object, spec: TrunkSpec) -> _Template:
    """It is cached because a user's constructor may be slow, and an actor gets a new version every round."""
    trunk = Trunk(spaces, spec, None)
    if not spec.custom:
        return _Template(trunk, None, "")
    attributes = TemplateAttributes(trunk.user_module)
    return _Template(trunk, attributes, _sample(copy.deepcopy(trunk), spaces, training=False))


def _sample(trunk: Trunk, spaces: Spaces, *, training: bool) -> str:
    space, rng = spaces.observation, np.random.default_rng(0)
    # Choices are one-hot, and a network may rely on that.
    rows = torch.tensor(space.flatten(np.stack([space.placeholder()] * 4)), dtype=torch.float32)
    if not space.counts:
        rows += torch.tensor(rng.random(rows.shape, np.float32))
    images = [
        torch.tensor(rng.integers(2, size=(4, *part.shape), dtype=np.uint8)) for part in space.parts if part.image
    ]
    with global_generators.all_seeded(0), torch.set_grad_enabled(training):
        return f"{crc32(to_numpy(trunk.encoder.forward(rows, images)).tobytes()):08x}"
