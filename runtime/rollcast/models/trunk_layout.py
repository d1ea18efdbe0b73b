"""The shapes of a trunk's layers. This module imports no torch, so that every learner can read them."""

import json
import math
from typing import TYPE_CHECKING

from rollcast.envs.spaces import Space
from rollcast.policies.weights import TrunkSpec

if TYPE_CHECKING:
    from rollcast.spec.network import Network

# The CNN of Mnih et al., 2015, as (channels, kernel, stride), and the smallest side of an image that it fits.
_NATURE_CNN, NATURE_MIN_SIDE = ((32, 8, 4), (64, 4, 2), (64, 3, 1)), 36
# The CNN of Young and Tian, 2019, for smaller images.
_MINATAR_CNN = ((16, 3, 1),)


def trunk_spec_of(network: "Network") -> TrunkSpec:
    """Returns the part of the job's `network` that describes the trunk."""
    layers, custom = network.convolutions, network.custom
    return TrunkSpec(
        convolutions=None if layers is None else tuple((c.channels, c.kernel, c.stride) for c in layers),
        image_features=network.image_features,
        custom=custom.name if custom else None,
        custom_kwargs=json.dumps(custom.kwargs if custom else {}, sort_keys=True),
        lstm=network.lstm or 0,
    )


def image_shape(space: Space) -> tuple[int, int, int]:
    """Returns an image's channels, height and width."""
    assert space.image
    height, width = space.shape[space.image.axis : space.image.axis + 2]
    return math.prod(space.shape) // (height * width), height, width


def convolutions_for(space: Space, spec: TrunkSpec) -> tuple[tuple[int, int, int], ...]:
    """Returns the channels, kernel and stride of each layer that an image gets."""
    default = _NATURE_CNN if min(image_shape(space)[1:]) >= NATURE_MIN_SIDE else _MINATAR_CNN
    return default if spec.convolutions is None else spec.convolutions
