"""Finds the job's commander and calls it, so that a mistake in a user's own ends the job with its cause."""

import copy
import json
import traceback
from importlib import import_module
from typing import Any

from rollcast.errors import UnfixableError
from rollcast.training.commander import REGISTERED, BaseCommander, Board

MAX_STATE_BYTES = 2**20


class CommanderHost:
    def __init__(self, board: Board, state: str | None) -> None:
        """`state` is what `saved_state` gave, if the job resumes."""
        settings = board.training.commander
        self.name = settings.name
        try:
            cls = _find(settings.name, settings.imports)
            defaults = cls.default_config()
            if unknown := settings.config.keys() - defaults.keys():
                known = ", ".join(defaults) or "none"
                raise self.mistake(f"has no setting {min(unknown)!r}; its default_config has {known}")
            self._commander = cls(copy.deepcopy(defaults | settings.config), board)
        except UnfixableError:
            raise
        except (Exception, SystemExit):
            raise self.mistake(f"could not be made:\n{traceback.format_exc().strip()}") from None
        if not hasattr(self._commander, "collector_task_space"):
            raise self.mistake("should call super().__init__(config, board)")
        if state is not None:
            self._commander.state = json.loads(state)

    def call(self, hook: str, *arguments: Any) -> Any:
        try:
            return getattr(self._commander, hook)(*arguments)
        except (Exception, SystemExit):  # An exit with 0 would pass for success, with no policy.
            raise self.mistake(f"failed in {hook}:\n{traceback.format_exc().strip()}") from None

    def saved_state(self) -> str:
        return self.as_json(self._commander.state, "state")

    def as_json(self, value: Any, what: str) -> str:
        """Only what comes back the same, or a resumed run would differ."""
        try:
            text = json.dumps(value, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise self.mistake(f"has {what} that JSON cannot hold: {error}") from None
        if not _is_plain(value):
            raise self.mistake(
                f"has {what} that JSON would change: use only dict with text keys, list, str, int, float, bool and None"
            )
        if len(text) > MAX_STATE_BYTES:
            raise self.mistake(f"has {what} of more than {MAX_STATE_BYTES:,} bytes")
        return text

    def mistake(self, text: str) -> UnfixableError:
        return UnfixableError(f"the commander {self.name} {text}")


def _is_plain(value: Any) -> bool:
    """A subclass, such as a Counter, would come back as its base."""
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, int, bool) or isinstance(value, float)


def _find(name: str, imports: list[str]) -> type[BaseCommander]:
    module, _, attribute = name.partition(":")
    try:
        modules = [import_module(path) for path in [*imports, *([module] if attribute else [])]]
    except ImportError as error:
        raise UnfixableError(f"cannot load the commander {name}: {error}") from None
    if not attribute and name not in REGISTERED:
        raise UnfixableError(
            f"no commander is registered as {name}, only {', '.join(REGISTERED)}. "
            "Name its module in commander.imports, or give module:Class"
        )
    found: Any = modules[-1] if attribute else REGISTERED[name]
    for part in filter(None, attribute.split(".")):
        found = getattr(found, part, None)
    if not (isinstance(found, type) and issubclass(found, BaseCommander)):
        raise UnfixableError(f"cannot load the commander {name}: it is not a subclass of rollcast.BaseCommander")
    return found
