"""Takes the policy out of a checkpoint. It builds no algorithm, so it needs neither torch nor the job model."""

import json
from typing import Any

import msgspec

from rollcast.envs.factory import EnvConfig
from rollcast.envs.spec import EnvSpec
from rollcast.interfaces import Arrays
from rollcast.policies.preprocessing import std_of
from rollcast.policies.weights import (
    ATTRIBUTES,
    IMPLIED_HEADS,
    PolicySpec,
    PolicyWeights,
    TrunkSpec,
    from_checkpoint,
    strip_prefix,
)
from rollcast.storage.checkpoints import Checkpoint


class _Network(msgspec.Struct, rename="camel"):
    """The parts of a saved `spec.training.network` that acting depends on."""

    activation: str
    convolutions: list[dict[str, int]] | None = None
    image_features: int | None = None
    custom: dict[str, Any] = {}
    lstm: int = 0

    def trunk(self) -> TrunkSpec:
        layers = self.convolutions
        return TrunkSpec(
            None if layers is None else tuple((one["channels"], one["kernel"], one["stride"]) for one in layers),
            self.image_features,
            self.custom.get("name"),
            json.dumps(self.custom.get("kwargs", {}), sort_keys=True),
            self.lstm,
        )


def policy_in(checkpoint: Checkpoint) -> tuple[PolicyWeights, EnvConfig]:
    """Returns what the policy file would hold if the run had ended at this checkpoint."""
    training, saved = checkpoint.training, checkpoint.state["counters"]
    [algorithm], network = training["algorithm"], msgspec.convert(training["network"], _Network)
    head = saved.get("action_head") or IMPLIED_HEADS[algorithm]
    env_spec = EnvSpec.from_document(saved["cast"])
    spec = PolicySpec(env_spec, algorithm, head, network.activation, network.trunk())
    normalized = training["normalize"]["observations"]
    arrays = [_weights(group, normalized) for group in from_checkpoint("algorithm", spec, checkpoint.arrays)]
    return PolicyWeights(checkpoint.steps, saved["updates"], spec, arrays), EnvConfig.from_document(training["env"])


def _weights(arrays: Arrays, normalized: bool) -> Arrays:
    weights = strip_prefix("weights.", arrays)
    if len(attributes := arrays.get(f"{ATTRIBUTES}.weights", ())):
        weights[f"trunk.{ATTRIBUTES}"] = attributes  # type: ignore[assignment]
    for owner in ("", "critic_"):
        if normalized and f"{owner}observations.mean" in arrays:
            weights[f"{owner}normalizer.mean"] = arrays[f"{owner}observations.mean"]
            weights[f"{owner}normalizer.std"] = std_of(arrays[f"{owner}observations.variance"])
    return weights
