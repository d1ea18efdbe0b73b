"""The line with which a run says what it trains: each policy's network, its parameter count and its device."""

from rollcast.envs.spaces import Spaces
from rollcast.models.dist_context import DistContext
from rollcast.models.trunk_layout import convolutions_for, image_shape
from rollcast.policies.weights import ATTRIBUTES, TrunkSpec
from rollcast.spec.network import Network
from rollcast.training.learner.state import TrainingState

_MAX_POLICIES_SHOWN = 3


def describe_networks(state: TrainingState, dist: DistContext) -> str:
    """Returns a line such as "Network: 4 inputs, MLP 64x64 (tanh), 2 outputs; 9,155 parameters on cpu, with torch"."""
    weights, network = state.policies.latest, state.training.network
    groups, skipped = weights.spec.env_spec.groups, ("normalizer.", "critic_normalizer.", f"trunk.{ATTRIBUTES}")
    count = sum(
        array.size for arrays in weights.arrays for name, array in arrays.items() if not name.startswith(skipped)
    )
    described = [
        f"{group.name} is scripted ({group.script.name})"
        if group.script
        else (f"{group.name} {'is frozen and ' * group.frozen}has " if len(groups) > 1 else "")
        + _describe(group.spaces, weights.spec.trunk, network)
        for group in groups[:_MAX_POLICIES_SHOWN]
    ]
    if len(groups) > _MAX_POLICIES_SHOWN:
        described.append(f"{len(groups) - _MAX_POLICIES_SHOWN} more policies")
    where = "cpu" if dist.on_cpu else f"{dist.device} ({state.reproducibility.fingerprint['device']})"
    how = "the compiled core" if state.policies.on_core else "torch"
    return f"Network: {'; '.join(described)}; {count:,} parameters on {where}, with {how}"


def _describe(spaces: Spaces, trunk: TrunkSpec, network: Network) -> str:
    observation, action = spaces.observation, spaces.action
    stages = [f"{observation.size:,} inputs"] if observation.size else []
    for part in observation.parts:
        if part.image:
            channels, height, width = image_shape(part)
            layers = "-".join(str(layer[0]) for layer in convolutions_for(part, trunk))
            cnn = f" into a CNN of {layers} filters" if layers and not trunk.custom else ""
            stages.append(f"a {height}x{width} image with {channels} channels{cnn}")
    stages += [trunk.custom] if trunk.custom else []
    stages += [f"LSTM {trunk.lstm}"] if trunk.lstm else []
    stages.append(_describe_mlp(network))
    notes = ["scaled to their bounds"] if any(part.scale for part in action.parts) else []
    stages.append(" ".join([f"{action.size:,} outputs", *notes]))
    critic = [f"{spaces.critic_size:,} more inputs"] if spaces.critic else []
    critic += [] if network.critic_hidden is None else [_describe_mlp(network.for_critic())]
    return ", ".join(stages) + (f" (critic: {', '.join(critic)})" if critic else "")


def _describe_mlp(network: Network) -> str:
    between = network.activation + ", layer norm" * network.layer_norm
    return f"MLP {'x'.join(map(str, network.hidden))} ({between})" if network.hidden else "linear"
