"""The tree structure of a Dict, Tuple or OneOf space, kept apart from the spaces at its leaves."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

Node = Any
"""A leaf's index, or `[kind, keys, children]`. A OneOf's first child is the leaf that says which option is chosen."""


@cache
def parse_tree(tree: str) -> Node:
    """Returns the root node of a `Space.tree`. The result is cached, and so must not be changed."""
    return json.loads(tree)


def leaves_of(node: Node, member: Any) -> Iterator[tuple[int, Any]]:
    """Yields the index and value of each leaf in a member of the space. Of a OneOf it yields only the chosen option."""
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
    """Builds a member of the space from the value of each leaf, which is the reverse of `leaves_of`.

    If `choose` is false, a OneOf becomes a tuple of its index and all of its options.
    """
    if isinstance(node, int):
        return values[node]
    kind, keys, children = node
    if kind == "OneOf" and choose:
        return values[children[0]], assembled(children[1 + values[children[0]]], values)
    parts = [assembled(child, values, choose=choose) for child in children]
    return dict(zip(keys, parts, strict=True)) if kind == "Dict" else tuple(parts)


def names_of(node: Node, name: str) -> Iterator[str]:
    """Yields the dotted name of each leaf in order, starting with `name`, as in observation.arm.0."""
    if isinstance(node, int):
        yield name
    else:
        for key, child in zip(*node[1:], strict=True):
            yield from names_of(child, f"{name}.{key}")
