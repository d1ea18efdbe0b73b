"""Exports a policy as one ONNX graph, from the environment's observation to its action."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from rollcast.envs import masks, nesting
from rollcast.envs.spaces import Array, Space, Spaces
from rollcast.errors import UnfixableError
from rollcast.interfaces import ActionHead
from rollcast.models.mlp import fixed_layer, run_layers
from rollcast.models.obs_batch import MASKED_LOGIT
from rollcast.policies.heads import logit_columns, make_head
from rollcast.policies.network import InferenceNetwork
from rollcast.policies.preprocessing import CLIP
from rollcast.policies.weights import PolicyWeights

OPSET = 18
_TRIAL_ROWS = 64
# Not all rows need agree, because two logits may be so close that the last bit decides between them.
_MIN_AGREEMENT = 0.95
# The names of the recurrent state, as the exported model takes and gives it.
_STATE_INPUT, _STATE_OUTPUT = "memory", "next_memory"


def export_onnx(weights: PolicyWeights, group: int = 0) -> bytes:
    """Returns the ONNX file of one of a job's policies. Raises UnfixableError if it cannot be exported.

    The model is tried in onnxruntime first, because tracing a user's own network can go wrong without any error.
    """
    network = InferenceNetwork(weights, group)
    spaces, head = network.spaces, make_head(weights.spec, group)
    inputs, file = _trial_inputs(network), io.BytesIO()
    outputs = [*nesting.names_of(spaces.action.node, "action"), *[_STATE_OUTPUT] * (_STATE_INPUT in inputs)]
    if len(inputs) < len(spaces.observation.parts) or len(set(outputs)) < len(outputs):
        raise UnfixableError("two parts of a space have the same dotted name, which ONNX cannot tell apart")
    with warnings.catch_warnings(), torch.no_grad(), _without_fused_attention():
        warnings.simplefilter("ignore")
        try:
            torch.onnx.export(
                _TracedPolicy(network, head).eval(),
                tuple(torch.tensor(array[:2]) for array in inputs.values()),
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in [*inputs, *outputs]},
                opset_version=OPSET,
                dynamo=False,  # The other exporter takes many seconds, and fixes the batch size of many networks.
            )
            session = onnxruntime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"])
        except Exception as error:
            raise UnfixableError(f"this policy cannot be exported: {error}") from None
    try:
        found = session.run(None, {wanted.name: inputs[wanted.name] for wanted in session.get_inputs()})
    except Exception as error:
        raise UnfixableError(
            "this policy cannot be exported, because its model fails on another batch size than it was traced with. "
            f"In the network, use reshape(-1, ...) in place of unflatten or len(). onnxruntime said: {error}"
        ) from None
    agree = np.ones(_TRIAL_ROWS, bool)
    for ours, theirs in zip(_expected_outputs(network, head, inputs), found, strict=True):
        agree &= ours.shape == theirs.shape and np.isclose(ours, theirs, 1e-3, 1e-3).reshape(_TRIAL_ROWS, -1).all(1)
    if agree.mean() < _MIN_AGREEMENT:
        raise UnfixableError(
            f"the exported model differs from the policy on {(~agree).sum()} of {_TRIAL_ROWS} observations. "
            "A network that draws noise, or branches on its input's values, cannot be exported"
        )
    return file.getvalue()


@contextmanager
def _without_fused_attention() -> Iterator[None]:
    """ONNX has no operator for the fused kernels that torch's attention layers use without gradients."""
    enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(enabled)


def _mask_input(network: InferenceNetwork) -> int:
    """Returns the index of the model's input that has the action mask.

    It follows the observation's parts, unless one of those is the mask of a Gymnasium environment.
    """
    spaces = network.spaces
    if network.spec.env_spec.single_agent and spaces.mask_is_observed:
        for key, leaf in zip(*spaces.observation.node[1:], strict=True):
            is_mask = key in (masks.KEY, masks.METHOD) and isinstance(leaf, int)
            if is_mask and math.prod(spaces.observation.parts[leaf].shape) == spaces.action.options:
                return int(leaf)
    return len(spaces.observation.parts)


def _masked(spaces: Spaces, outputs: Tensor, mask: Tensor) -> Tensor:
    counts = spaces.action.counts
    choices = torch.split(mask.reshape(-1, sum(counts)).float() != 0, list(counts), 1)
    forbidden = torch.cat([~allowed & allowed.any(1, keepdim=True) for allowed in choices], 1)
    return torch.cat([outputs[:, : sum(counts)].masked_fill(forbidden, MASKED_LOGIT), outputs[:, sum(counts) :]], 1)


class _TracedPolicy(nn.Module):
    """`Policy.act` in torch. It takes each part of the observation, then any action mask, then any recurrent state."""

    def __init__(self, network: InferenceNetwork, head: ActionHead) -> None:
        super().__init__()
        self._network, self._head, self.trunk = network, head, network.trunk.module if network.trunk else None
        self._layers = [fixed_layer(*map(torch.tensor, arrays)) for arrays in network.mlps["policy"]]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        network, spaces = self._network, self._network.spaces
        given = list(zip(spaces.observation.parts, inputs, strict=False))
        images = [values for part, values in given if part.image]
        flat = [_flatten(part, values) for part, values in given if not part.image]
        rows = torch.cat(flat, 1) if flat else inputs[0].flatten(1).double()[:, :0]
        if "normalizer.mean" in network.arrays and flat:
            mean, std = (torch.tensor(network.arrays[f"normalizer.{name}"]) for name in ("mean", "std"))
            rows = ((rows - mean) / std).clamp(-CLIP, CLIP)
        features, state = rows.float(), inputs[-1] if network.spec.trunk.recurrent_size else None
        if self.trunk:
            features, state = self.trunk.step(features, images, state)
        outputs = run_layers(self._layers, network.spec.activation, features)
        if spaces.masked:
            outputs = _masked(spaces, outputs, inputs[_mask_input(network)])
        return (*self._actions(outputs), *([] if state is None else [state]))

    def _actions(self, outputs: Tensor) -> list[Tensor]:
        """Returns a batch for each part of the action space, in that part's own shape and dtype."""
        space, actions = self._network.spaces.action, []
        starts = [0, *accumulate(space.counts), *range(sum(space.counts) + 1, space.size + 1)]
        for part, span in zip(space.parts, space.spans(), strict=True):
            own = outputs[:, starts[span.start] : starts[span.stop]]
            low = torch.tensor(part.low or [part.start], dtype=torch.float64)
            if part.counts:
                padded = nn.functional.pad(own, (0, 1), value=MASKED_LOGIT)
                values = padded[:, torch.tensor(logit_columns(part.counts))].argmax(2) + low.long()
            else:
                high, values = torch.tensor(part.high, dtype=torch.float64), own.double()
                if self._head.squashed:
                    values = (own.tanh().double() + 1) / 2 * (high - low) + low
                if part.scale:
                    scale, centre = (torch.tensor(one, dtype=torch.float64) for one in (part.scale, part.centre))
                    values = values * scale + centre
                values = torch.minimum(torch.maximum(values, low), high)
                values = values if np.dtype(part.dtype).kind == "f" else values.round()
            actions.append(values.to(getattr(torch, part.dtype)).reshape(-1, *part.shape))
        return actions


def _flatten(part: Space, values: Tensor) -> Tensor:
    """From one part of a batch of observations to `[B, part.size]`. Choices become one-hot."""
    if not part.counts:
        return values.reshape(-1, part.size).double()
    columns = torch.tensor(np.repeat(np.arange(len(part.counts)), part.counts))
    lows = zip(part.low or [part.start], part.counts, strict=True)
    options = torch.tensor(np.concatenate([int(low) + np.arange(count) for low, count in lows]))
    return (values.reshape(-1, len(part.counts)).long()[:, columns] == options).double()


def _trial_inputs(network: InferenceNetwork) -> dict[str, Array]:
    """Returns a random batch for each input of the model, by the input's name."""
    rng, spaces, inputs = np.random.default_rng(0), network.spaces, {}
    numbers = rng.normal(size=(_TRIAL_ROWS, spaces.observation.size))
    if "normalizer.mean" in network.arrays:
        numbers = numbers * network.arrays["normalizer.std"] + network.arrays["normalizer.mean"]
    names = nesting.names_of(spaces.observation.node, "observation")
    for part, name in zip(spaces.observation.parts, names, strict=True):
        values: Array = numbers[:, : part.size]
        numbers = numbers[:, part.size :]
        if part.image:
            values = rng.integers(int(part.image.brightest) + 1, size=(_TRIAL_ROWS, *part.shape))
        elif part.counts:
            values = rng.integers(part.counts, size=(_TRIAL_ROWS, len(part.counts))) + np.array(part.low or part.start)
        inputs[name] = (np.abs(values) if part.dtype[0] == "u" else values).astype(part.dtype).reshape(-1, *part.shape)
    if spaces.masked:
        name = [*inputs, "action_mask"][_mask_input(network)]
        allowed = rng.integers(2, size=(_TRIAL_ROWS, spaces.action.options), dtype=np.int8)
        inputs[name] = allowed.astype(inputs[name].dtype).reshape(inputs[name].shape) if name in inputs else allowed
    if size := network.spec.trunk.recurrent_size:
        inputs[_STATE_INPUT] = rng.uniform(-1, 1, (_TRIAL_ROWS, size)).astype(np.float32)
    return inputs


def _expected_outputs(network: InferenceNetwork, head: ActionHead, inputs: dict[str, Array]) -> list[Array]:
    """Returns what the policy itself gives for `inputs`, in the order of the model's outputs."""
    spaces = network.spaces
    observations = spaces.observation.joined(list(inputs.values())[: len(spaces.observation.parts)])
    allowed = list(inputs.values())[_mask_input(network)] if spaces.masked else [None] * _TRIAL_ROWS
    packed = np.stack([*map(spaces.with_mask, observations, allowed)])
    network.reset()
    outputs, state = network.forward(packed, inputs.get(_STATE_INPUT))
    actions = head.mode(outputs).reshape(_TRIAL_ROWS, -1)
    parts = zip(spaces.action.parts, spaces.action.spans(), strict=True)
    return [
        *(np.array(part.to_env_actions(actions[:, span])) for part, span in parts),
        *([] if state is None else [state]),
    ]
