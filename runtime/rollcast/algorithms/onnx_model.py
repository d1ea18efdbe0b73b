"""A policy as one ONNX graph, from the environment's observation to its action."""

import io
import warnings
from itertools import accumulate

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from rollcast.algorithms.drawing import best_actions, choice_table
from rollcast.algorithms.normalizers import CLIP
from rollcast.algorithms.policy import Policy
from rollcast.algorithms.seen import RULED_OUT
from rollcast.envs import nesting
from rollcast.envs.spaces import Array, Space
from rollcast.errors import UnfixableError

OPSET = 18
_TRIAL_ROWS = 64
# Two scores may be so close that the last bit decides between them.
_MIN_AGREEMENT = 0.95


class _Deployed(nn.Module):
    """`Policy.act` in torch. Its inputs are the observation's parts, the action mask if any, and the memory if any."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._policy, self.trunk = policy, policy.trunk.module if policy.trunk else None

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        policy, spaces = self._policy, self._policy.spaces
        given = list(zip(spaces.observation.parts, inputs, strict=False))
        images, plain = [x for part, x in given if part.image], [_rows(part, x) for part, x in given if not part.image]
        rows = torch.cat(plain, 1) if plain else inputs[0].flatten(1).double()[:, :0]
        if "normalizer.mean" in policy.arrays and plain:
            mean, std = (torch.tensor(policy.arrays[f"normalizer.{name}"]) for name in ("mean", "std"))
            rows = ((rows - mean) / std).clamp(-CLIP, CLIP)
        rows, memory = rows.float(), inputs[-1]
        if self.trunk:
            rows, memory = self.trunk.step(rows, images, memory)
        activation = torch.tanh if policy.blueprint.activation == "tanh" else torch.relu
        for index, (weight, bias) in enumerate(policy.layers["policy"]):
            rows = (activation(rows) if index else rows) @ torch.tensor(weight) + torch.tensor(bias)
        if spaces.masked:
            mask = inputs[len(given)] != 0
            rows = rows.masked_fill(~mask & mask.any(1, keepdim=True), RULED_OUT)
        return (*self._actions(rows), *([memory] if policy.blueprint.trunk.memory else []))

    def _actions(self, outputs: Tensor) -> list[Tensor]:
        space, actions = self._policy.spaces.action, []
        starts = [0, *accumulate(space.counts), *range(sum(space.counts) + 1, space.size + 1)]
        for part, span in zip(space.parts, space.spans(), strict=True):
            own = outputs[:, starts[span.start] : starts[span.stop]]
            low = torch.tensor(part.low or [part.start], dtype=torch.float64)
            if part.counts:
                scores = nn.functional.pad(own, (0, 1), value=RULED_OUT)[:, torch.tensor(choice_table(part.counts))]
                values = scores.argmax(2) + low.long()
            else:
                high, values = torch.tensor(part.high, dtype=torch.float64), own.double()
                if self._policy.blueprint.algorithm == "sac":
                    values = (own.tanh().double() + 1) / 2 * (high - low) + low
                values = torch.minimum(torch.maximum(values, low), high)
                values = values if np.dtype(part.dtype).kind == "f" else values.round()
            actions.append(values.to(getattr(torch, part.dtype)).reshape(-1, *part.shape))
        return actions


def _rows(part: Space, values: Tensor) -> Tensor:
    if not part.counts:
        return values.reshape(-1, part.size).double()
    columns = torch.tensor(np.repeat(np.arange(len(part.counts)), part.counts))
    lows = zip(part.low or [part.start], part.counts, strict=True)
    options = torch.tensor(np.concatenate([int(low) + np.arange(count) for low, count in lows]))
    return (values.reshape(-1, len(part.counts)).long()[:, columns] == options).double()


def export_onnx(policy: Policy) -> bytes:
    """It is tried in onnxruntime first, because tracing a user's own network can go wrong without a word."""
    inputs, file = _trial_inputs(policy), io.BytesIO()
    outputs = [*nesting.names_of(policy.spaces.action.node, "action"), *["next_memory"] * ("memory" in inputs)]
    if len(inputs) < len(policy.spaces.observation.parts) or len(set(outputs)) < len(outputs):
        raise UnfixableError("two parts of a space have the same dotted name, which ONNX cannot tell apart")
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        try:
            torch.onnx.export(
                _Deployed(policy).eval(),
                tuple(torch.tensor(array[:2]) for array in inputs.values()),
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in [*inputs, *outputs]},
                opset_version=OPSET,
                dynamo=False,  # The other exporter takes many seconds, and fixes the batch size of many networks.
            )
            session = onnxruntime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"])
            found = session.run(None, {wanted.name: inputs[wanted.name] for wanted in session.get_inputs()})
        except Exception as error:
            raise UnfixableError(f"this policy cannot be exported: {error}") from None
    agree = np.ones(_TRIAL_ROWS, bool)
    for ours, theirs in zip(_trial_outputs(policy, inputs), found, strict=True):
        agree &= ours.shape == theirs.shape and np.isclose(ours, theirs, 1e-3, 1e-3).reshape(_TRIAL_ROWS, -1).all(1)
    if agree.mean() < _MIN_AGREEMENT:
        raise UnfixableError(
            f"the exported model acts otherwise than the policy on {(~agree).sum()} of {_TRIAL_ROWS} observations. "
            "A network that draws noise, or branches on its input's values, cannot be exported"
        )
    return file.getvalue()


def _trial_inputs(policy: Policy) -> dict[str, Array]:
    generator, spaces, inputs = np.random.default_rng(0), policy.spaces, {}
    numbers = generator.normal(size=(_TRIAL_ROWS, spaces.observation.size))
    if "normalizer.mean" in policy.arrays:
        numbers = numbers * policy.arrays["normalizer.std"] + policy.arrays["normalizer.mean"]
    for part, name in zip(
        spaces.observation.parts, nesting.names_of(spaces.observation.node, "observation"), strict=True
    ):
        values: Array = numbers[:, : part.size]
        numbers = numbers[:, part.size :]
        if part.image:
            values = generator.integers(int(part.image.brightest) + 1, size=(_TRIAL_ROWS, *part.shape))
        elif part.counts:
            values = generator.integers(part.counts, size=(_TRIAL_ROWS, len(part.counts))) + np.array(
                part.low or part.start
            )
        inputs[name] = (np.abs(values) if part.dtype[0] == "u" else values).astype(part.dtype).reshape(-1, *part.shape)
    if spaces.masked:
        inputs["action_mask"] = generator.integers(2, size=(_TRIAL_ROWS, spaces.action.size), dtype=np.int8)
    if width := policy.blueprint.trunk.memory:
        inputs["memory"] = generator.uniform(-1, 1, (_TRIAL_ROWS, width)).astype(np.float32)
    return inputs


def _trial_outputs(policy: Policy, inputs: dict[str, Array]) -> list[Array]:
    spaces, width = policy.spaces, policy.blueprint.trunk.memory
    packed = spaces.observation.joined(list(inputs.values())[: len(spaces.observation.parts)])
    masks = inputs.get("action_mask", [None] * _TRIAL_ROWS)
    outputs = policy.outputs(np.stack([*map(spaces.with_mask, packed, masks)]), inputs.get("memory"))
    rows = best_actions(policy.blueprint.algorithm, spaces.action, outputs[:, : spaces.action.size])
    rows = rows.reshape(_TRIAL_ROWS, -1)
    actions = zip(spaces.action.parts, spaces.action.spans(), strict=True)
    return [
        *(np.array(part.to_env_actions(rows[:, span])) for part, span in actions),
        *[outputs[:, -width:]] * bool(width),
    ]
