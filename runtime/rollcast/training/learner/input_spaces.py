"""Decides how a new run's policies read their spaces: which Boxes are images, and how Box actions are scaled.

The result is saved with the policy, so a run keeps these choices even if a later release would choose otherwise.
"""

import math
from dataclasses import replace

from rollcast import job_warnings
from rollcast.envs.action_scaling import with_action_scaling
from rollcast.envs.images import with_requested_images
from rollcast.envs.spaces import Space, Spaces
from rollcast.envs.spec import EnvSpec
from rollcast.spec.training import Training


def spaces_for_job(env_spec: EnvSpec, training: Training, earlier: dict[int, Spaces] | None = None) -> EnvSpec:
    """Applies the job's `network` settings. `earlier` has the spaces that each policy keeps from its source."""
    groups = [
        group if group.script else replace(group, spaces=_adapted(group.spaces, training, (earlier or {}).get(index)))
        for index, group in enumerate(env_spec.groups)
    ]
    for warning in _ignored_settings([group.spaces for group in groups], training):
        job_warnings.warn(warning)
    return replace(env_spec, groups=tuple(groups))


def _adapted(spaces: Spaces, training: Training, earlier: Spaces | None) -> Spaces:
    network, settings = training.network, training.algorithm.settings
    observation, action = spaces.observation, spaces.action
    if earlier and earlier.has_images and earlier.observation == observation and not network.channel_axis:
        observation = earlier.observation
    elif _image_settings(training):
        kernels = [(layer.kernel, layer.stride) for layer in network.convolutions or ()]
        observation = with_requested_images(observation, network.channel_axis, kernels)
    if earlier and network.action_scaling == "auto":
        action = earlier.action
    elif (log_std := settings.initial_action_log_std) is not None:
        action = with_action_scaling(action, network.action_scaling, math.exp(log_std))
    return replace(spaces, observation=observation, action=action)


def _image_settings(training: Training) -> list[str]:
    return [name for name in ("convolutions", "imageFeatures", "channelAxis") if name in training.network.document()]


def _ignored_settings(groups: list[Spaces], training: Training) -> list[str]:
    """Returns a sentence for each setting that has no effect in this environment."""
    settings, found = training.algorithm.settings, []
    observation: Space = groups[0].observation
    if not any(spaces.has_images for spaces in groups):
        why = f"the observation {observation} has no Box with a height and a width that the convolutions fit"
        found += [(f"network.{name}", why) for name in _image_settings(training)]
    if training.normalize.observations and not any(spaces.observation.size for spaces in groups):
        found.append(("normalize.observations", "images are only divided by their largest value"))
    if not any(spaces.action.continuous for spaces in groups) and settings.initial_action_log_std is not None:
        given = {"network.actionScaling": training.network.action_scaling != "auto"}
        given[f"algorithm.{training.algorithm.name}.initialLogStd"] = settings.initial_action_log_std != 0
        found += [(name, "no action is continuous") for name, is_given in given.items() if is_given]
    if len(groups) == 1 and not training.agents.share and not training.agents.policies:
        found.append(("agents.share", "the environment has only one agent"))
    return [f"spec.training.{name} has no effect, because {why}" for name, why in found]
