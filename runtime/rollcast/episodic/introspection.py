"""Finds out which methods a user's object has, and which arguments they take."""

import inspect
from collections.abc import Callable
from typing import Any


def require_method(owner: Any, description: str, name: str) -> Callable[..., Any]:
    """Returns the method `name` of `owner`, or raises a `TypeError` whose text begins with `description`."""
    found: Callable[..., Any] | None = getattr(owner, name, None)
    if not callable(found):
        raise TypeError(f"{description} needs a method {name}(), which {type(owner).__name__} lacks")
    return found


def accepts(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> bool:
    """Returns whether the function's signature allows a call with these arguments."""
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    except ValueError:  # Compiled code may have no signature. The call itself will tell.
        pass
    return True
