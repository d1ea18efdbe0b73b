"""The shape of a Dict, Tuple or OneOf space, apart from its leaves.

A node is a leaf's number, or [kind, keys, children]. A OneOf's first child is the leaf that says which option is meant.
"""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

Node = Any


@cache
def parsed(tree: str) -> Node:
    return json.loads(tree)


def leaves_of(node: Node, member: Any) -> Iterator[tuple[int, Any]]:
    """Each leaf's number and value. Of a OneOf's options, only the one that is meant."""
    if isinstance(node, int):
        yield node, member
        return
    kind, keys, children = node
    if kind == "OneOf":
        option, value = member
        if not 0 <= option < len(children) - 1:
            raise ValueError(f"a OneOf has no option {option}")
        yield children[0], option
        yield from leaves_of(children[1 + option], value)
        return
    for key, child in zip(keys, children, strict=True):
        try:
            value = member[key]
        except (LookupError, TypeError):
            raise ValueError(f"found a {type(member).__name__} without [{key!r}]") from None
        yield from leaves_of(child, value)


def assembled(node: Node, values: Sequence[Any], *, choose: bool = True) -> Any:
    """The reverse of `leaves_of`. Without `choose`, a OneOf becomes a tuple of its index and all its options."""
    if isinstance(node, int):
        return values[node]
    kind, keys, children = node
    if kind == "OneOf" and choose:
        return values[children[0]], assembled(children[1 + values[children[0]]], values)
    parts = [assembled(child, values, choose=choose) for child in children]
    return dict(zip(keys, parts, strict=True)) if kind == "Dict" else tuple(parts)


def names_of(node: Node, name: str) -> Iterator[str]:
    """Of the leaves, in order, such as observation.arm.0."""
    if isinstance(node, int):
        yield name
    else:
        for key, child in zip(*node[1:], strict=True):
            yield from names_of(child, f"{name}.{key}")
