"""A policy's network for acting, on the learner's GPU. Remote inference uses it."""

from collections.abc import Callable

import torch

from rollcast.envs.spaces import Array
from rollcast.models.devices import to_numpy
from rollcast.models.dist_context import DistContext
from rollcast.models.mlp import fixed_layer, run_layers
from rollcast.policies.network import InferenceNetwork
from rollcast.policies.preprocessing import preprocess


class DeviceNetwork:
    """Computes what `InferenceNetwork.forward` does, with torch on the learner's device."""

    def __init__(self, network: InferenceNetwork, dist: DistContext) -> None:
        """It moves the trunk of `network` to the device, so `network` cannot run by itself afterwards."""
        self._network, self._dist = network, dist
        self._layers = [fixed_layer(*map(dist.tensor, arrays)) for arrays in network.mlps["policy"]]
        if network.trunk:
            network.trunk.module.to(dist.device)

    def start(self, packed: Array, recurrent_state: Array | None) -> Callable[[], tuple[Array, Array | None]]:
        """Queues a forward pass, and returns a function that waits for it. The next batch can be sent meanwhile."""
        network, dist = self._network, self._dist
        rows = preprocess(network.spaces, network.arrays, packed)
        features, state = dist.tensor(rows), None if recurrent_state is None else dist.tensor(recurrent_state)
        if network.trunk:
            images = network.spaces.images(packed)
            with network.trunk.seeded_by(rows, images, dist.device):
                on_device = [dist.to_device(torch.tensor(image)) for image in images]
                features, state = network.trunk.module.step(features, on_device, state)
        outputs = run_layers(self._layers, network.spec.activation, features)
        return lambda: (network.head_inputs(packed, to_numpy(outputs)), None if state is None else to_numpy(state))
