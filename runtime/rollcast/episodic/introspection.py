"""Finding out what a user's object can do."""

import inspect
from collections.abc import Callable
from typing import Any


def method(owner: Any, description: str, name: str) -> Callable[..., Any]:
    found: Callable[..., Any] | None = getattr(owner, name, None)
    if not callable(found):
        raise TypeError(f"{description} needs a method {name}(), which {type(owner).__name__} lacks")
    return found


def accepts(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    except ValueError:  # Compiled code may have no signature. The call itself will tell.
        pass
    return True
