"""Remote inference: the learner runs the policy for actors that have no weights."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rollcast.envs.seating import CURRENT
from rollcast.envs.spaces import Array
from rollcast.models.dist_context import SINGLE_LEARNER, DistContext
from rollcast.policies.network import InferenceNetwork, inference_networks
from rollcast.policies.weights import PolicyWeights
from rollcast.training.protocol import InferenceRequest

if TYPE_CHECKING:
    from rollcast.models.device_network import DeviceNetwork

Outputs = tuple[Array, Array | None]
"""A policy's outputs `[B, outputs]`, and its next recurrent state if it has one."""


class InferenceServer:
    """Computes the policy's outputs for the actors' requests, on the learner's device."""

    def __init__(self, dist: DistContext = SINGLE_LEARNER, *, merge: bool) -> None:
        """`merge` joins several shards' batches. That is faster, but a row's last bits then depend on the others."""
        self._dist, self._merge = dist, merge
        self._version = -1
        self._networks: dict[tuple[int, int | None], Mapping[int, InferenceNetwork | DeviceNetwork]] = {}

    def forward(self, weights: PolicyWeights, requests: Sequence[InferenceRequest]) -> list[Outputs]:
        """Returns the outputs for each request."""
        if self._version != weights.updates:
            self._version, self._networks = weights.updates, {}
        batches: dict[object, list[int]] = {}
        for index, request in enumerate(requests):
            batches.setdefault((request.group, request.version) if self._merge else index, []).append(index)
        started = [self._start(weights, [requests[index] for index in indices]) for indices in batches.values()]
        answers: dict[int, Outputs] = {}
        for indices, finish in zip(batches.values(), started, strict=True):
            outputs, state = finish()
            ends = np.cumsum([len(requests[index].observations) for index in indices])
            for index, start, end in zip(indices, [0, *ends], ends, strict=False):
                answers[index] = outputs[start:end], None if state is None else state[start:end]
        return [answers[index] for index in range(len(requests))]

    def _start(self, weights: PolicyWeights, batch: Sequence[InferenceRequest]) -> Callable[[], Outputs]:
        # A user's network may change itself as it acts, so each rollout gets its own copy, as it does on an actor.
        ticket = batch[0].ticket if weights.spec.trunk.custom and not self._merge else None
        version = weights.roster.odds.stand_in(batch[0].version) if weights.roster else CURRENT
        if (key := (version, ticket)) not in self._networks:
            acting = weights if version == CURRENT else weights.snapshot(version)
            self._networks[key] = self._on_device(inference_networks(acting))
        network, observations = self._networks[key][batch[0].group], np.concatenate([one.observations for one in batch])
        states = [one.recurrent_state for one in batch if one.recurrent_state is not None]
        state = np.concatenate(states) if states else None
        if isinstance(network, InferenceNetwork):
            return partial(network.forward, observations, state)
        return network.start(observations, state)

    def _on_device(self, networks: dict[int, InferenceNetwork]) -> "Mapping[int, InferenceNetwork | DeviceNetwork]":
        if self._dist.on_cpu:
            return networks
        from rollcast.models.device_network import DeviceNetwork

        return {group: DeviceNetwork(network, self._dist) for group, network in networks.items()}
