"""`spec.training.network`: the architecture of the policy and the critic."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rollcast.spec.base import ImportPath, Model, Text, added_later

_Width = Annotated[int, Field(ge=1, le=16384)]


class Convolution(Model):
    """One convolutional layer, without padding, followed by ReLU."""

    channels: _Width
    """The number of output channels."""
    kernel: Annotated[int, Field(ge=1, le=64)] = 3
    """The width and height of the kernel."""
    stride: Annotated[int, Field(ge=1, le=64)] = 1
    """The stride in both directions."""


class CustomNetwork(Model):
    """Your own torch module, from observations to features."""

    name: ImportPath
    """The torch module, as module:Class. It is constructed with the observation space and `kwargs`."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the module's constructor."""


class Network(Model):
    """The policy and the critic are two separate MLPs. They share any convolutions, custom network and LSTM."""

    hidden: Annotated[list[_Width], Field(max_length=32)] = [64, 64]
    """The width of each hidden layer of the policy's MLP, and by default of the critic's."""
    critic_hidden: Annotated[list[_Width], Field(max_length=32)] | None = None
    """The width of each hidden layer of the critic's MLP."""
    activation: Literal["tanh", "relu", "elu", "silu"] = "tanh"
    """The activation function between the MLPs' layers."""
    layer_norm: bool = added_later(False)
    """Whether each hidden layer of the MLPs has layer normalization before its activation."""
    critic_only: Annotated[list[Text], Field(min_length=1, max_length=256)] | None = None
    """Keys of a Dict observation that the critic sees and the policy does not. The trained policy acts without them."""
    convolutions: Annotated[list[Convolution], Field(max_length=32)] | None = None
    """The convolutional layers for each image in the observation. By default, an image of at least 36x36 gets the
    three layers of the DQN paper, and a smaller one gets one 3x3 layer of 16 channels. With this field,
    `imageFeatures` or `channelAxis`, Boxes of floats and small boards count as images too."""
    image_features: _Width | None = None
    """The width of the linear layer after an image's convolutions. By default it is 512 for an image of at least
    36x36, and 128 for a smaller one."""
    channel_axis: Literal["first", "last"] | None = None
    """Whether an image's channels come before its height and width, or after them. By default, its two longest
    adjacent axes are the height and the width."""
    action_scaling: Literal["auto", "always", "never"] = added_later("auto")
    """Whether a Gaussian policy's actions from -1 to 1 are mapped onto the bounds of a Box. `auto` does it for the
    dimensions that are off centre or very narrow."""
    custom: CustomNetwork | None = None
    """Your own network, which takes the whole observation, in place of the convolutions."""
    lstm: _Width | None = None
    """The hidden size of an LSTM, whose recurrent state lasts for an episode. It is for PPO and IMPALA."""

    def for_critic(self) -> "Network":
        """Returns these settings with the critic's widths as `hidden`."""
        return self if self.critic_hidden is None else self.model_copy(update={"hidden": self.critic_hidden})
