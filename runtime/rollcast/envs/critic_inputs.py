"""Splits a job's observations into what its policies see, and what only their critics see."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np

from rollcast.envs import masks
from rollcast.envs.nesting import Node
from rollcast.envs.spaces import CriticInputs, Space, Spaces
from rollcast.envs.spec import EnvSpec
from rollcast.errors import UnfixableError


def with_critic_inputs(env_spec: EnvSpec, keys: list[str], *, state: bool) -> EnvSpec:
    """Hides the `keys` of Dict observations from the policies, and with `state` gives the critics `env.state()`."""
    if state and env_spec.state is None:
        cause = "is not a PettingZoo one" if env_spec.single_agent else "has no state_space of a fixed size"
        raise UnfixableError(f"agents.critic is state, but the environment {cause}")
    known = list(dict.fromkeys(key for group in env_spec.groups for key in _keys_of(group.spaces.observation)))
    for key in keys:
        if key not in known or key in (masks.KEY, masks.METHOD):
            found = f"its keys are {', '.join(known[:20])}" if known else "it is not a Dict"
            cause = "is the action mask, which acting needs" if key in known else f"is not in the observation: {found}"
            raise UnfixableError(f"network.criticOnly: {key!r} {cause}")
    groups = [replace(g, spaces=_split(g.spaces, keys, env_spec.state if state else None)) for g in env_spec.groups]
    return replace(env_spec, groups=tuple(groups), state=None)


def _keys_of(space: Space) -> list[str]:
    return [str(key) for key in space.node[1]] if space.kind == "Dict" else []


def _split(spaces: Spaces, keys: list[str], state: Space | None) -> Spaces:
    whole = spaces.observation
    hidden = [key in keys for key in _keys_of(whole)]
    if not (any(hidden) or state):
        return spaces
    if hidden and all(hidden):
        raise UnfixableError("network.criticOnly has every key of the observation, so the policy would see nothing")

    def pruned(*, keep_hidden: bool) -> Node:
        kept = [(key, child) for key, child, one in zip(*whole.node[1:], hidden, strict=True) if one == keep_hidden]
        return ["Dict", [key for key, _ in kept], [child for _, child in kept]]

    # Even a plain Box becomes a tree of one leaf, so that it is packed as bytes, which the critic's part can follow.
    visible = _nested(
        whole.kind if whole.leaves else "Tuple", pruned(keep_hidden=False) if hidden else whole.node, whole
    )
    parts: dict[str, Any] = {"observation": _nested("Dict", pruned(keep_hidden=True), whole)} if any(hidden) else {}
    parts |= {"state": state} if state else {}
    space = _dict_of(parts)
    if image := next((part for part in space.parts if part.image), None):
        raise UnfixableError(f"the part {image} that only the critic sees is an image; it can take only numbers")
    return replace(spaces, observation=visible, critic=CriticInputs(space, whole))


def _renumbered(node: Node, source: Space, leaves: list[Space]) -> Node:
    """Copies a tree over the leaves of `source`, and appends those that it has to `leaves`."""
    if isinstance(node, int):
        leaves.append(source.parts[node])
        return len(leaves) - 1
    return [*node[:2], [_renumbered(child, source, leaves) for child in node[2]]]


def _nested(kind: Any, node: Node, source: Space) -> Space:
    leaves: list[Space] = []
    return _space_of(kind, _renumbered(node, source, leaves), leaves)


def _dict_of(parts: dict[str, Space]) -> Space:
    leaves: list[Space] = []
    return _space_of("Dict", ["Dict", [*parts], [_renumbered(p.node, p, leaves) for p in parts.values()]], leaves)


def _space_of(kind: Any, node: Node, leaves: list[Space]) -> Space:
    size = sum(math.prod(leaf.shape) * np.dtype(leaf.dtype).itemsize for leaf in leaves)
    return Space(kind, (size,), "uint8", leaves=tuple(leaves), tree=json.dumps(node))
