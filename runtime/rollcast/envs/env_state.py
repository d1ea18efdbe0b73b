"""Copies the state of an environment that has `get_state` and `set_state`, with that of the wrappers around it."""

from typing import Any

from rollcast.envs.masks import layers_of

# Gymnasium and PettingZoo add these wrappers themselves. Each has the attributes that change during an episode.
_WRAPPER_STATE: dict[str, tuple[str, ...]] = {
    "TimeLimit": ("_elapsed_steps",),
    "OrderEnforcing": (),
    "PassiveEnvChecker": (),
    "OrderEnforcingWrapper": (),
    "AssertOutOfBoundsWrapper": (),
    "ClipOutOfBoundsWrapper": (),
    "ClipAction": (),
    "ClipReward": (),
    "DtypeObservation": (),
    "FilterObservation": (),
    "FlattenObservation": (),
    "RescaleAction": (),
    "RescaleObservation": (),
    "_SingleEnvView": (),
}


def offers_state(env: Any) -> bool:
    """Whether the environment, or any wrapper around it, has both methods."""
    return any(map(_has_methods, layers_of(env)))


def members_offer_state(env: Any) -> bool:
    """Whether it is a vector environment of separate ones that have both methods."""
    members = getattr(layers_of(env)[-1], "envs", None)
    return isinstance(members, list) and any(map(offers_state, members))


def get_env_state(env: Any) -> list[Any]:
    """Returns the state of each layer, as far as the outermost one with its own methods. Raises ValueError."""
    *wrappers, owner = _layers_with_state(env)
    states = [[getattr(layer, name) for name in _WRAPPER_STATE[type(layer).__name__]] for layer in wrappers]
    generator = getattr(layers_of(env)[-1], "_np_random", None)
    return [states, owner.get_state(), generator and generator.bit_generator.state]


def set_env_state(env: Any, state: list[Any]) -> None:
    """Gives an environment that has just been reset what `get_env_state` returned."""
    *wrappers, owner = _layers_with_state(env)
    for layer, values in zip(wrappers, state[0], strict=True):
        vars(layer).update(zip(_WRAPPER_STATE[type(layer).__name__], values, strict=True))
    owner.set_state(state[1])
    if state[2]:
        layers_of(env)[-1].np_random.bit_generator.state = state[2]


def _has_methods(layer: Any) -> bool:
    """It asks the class, because a wrapper may pass unknown attributes on to the environment inside."""
    return all(callable(getattr(type(layer), name, None)) for name in ("get_state", "set_state"))


def _layers_with_state(env: Any) -> list[Any]:
    layers = layers_of(env)
    for index, layer in enumerate(layers):
        if _has_methods(layer):
            return layers[: index + 1]
        if type(layer).__name__ not in _WRAPPER_STATE:
            break
    raise ValueError(f"{type(layer).__name__} has no get_state and set_state of its own")
