"""Builds the job's commander and calls its hooks. A mistake in a user's commander ends the job with its cause."""

import copy
import json
import traceback
from typing import Any

import msgspec

from rollcast.errors import UnfixableError, is_machine_failure
from rollcast.imports import import_users_module
from rollcast.interfaces import State
from rollcast.training.commander import REGISTERED, BaseCommander, Board

MAX_STATE_BYTES = 2**20


class CommanderRunner:
    """Holds the commander, and saves and restores its `state`."""

    def __init__(self, board: Board) -> None:
        self._board, self._settings = board, board.training.commander
        self._commander: BaseCommander | None = None
        self._loaded: dict[str, Any] | None = None

    def start(self) -> None:
        """Imports and builds the commander, and gives it the state that `load_state_dict` has read, if any."""
        settings = self._settings
        try:
            cls = _find_class(settings.name, settings.imports)
            defaults = cls.default_config()
            if unknown := settings.config.keys() - defaults.keys():
                known = ", ".join(defaults) or "none"
                raise self.error(f"has no setting {min(unknown)!r}; its default_config has {known}")
            commander = cls(copy.deepcopy(defaults | settings.config), self._board)
        except UnfixableError:
            raise
        except (Exception, SystemExit):
            raise self.error(f"could not be made:\n{traceback.format_exc().strip()}") from None
        if not hasattr(commander, "collector_task_space"):
            raise self.error("should call super().__init__(config, board)")
        if self._loaded is not None:
            commander.state = self._loaded
        self._commander = commander

    def call(self, hook: str, *arguments: Any) -> Any:
        """Calls the hook with that name, and returns its result."""
        assert self._commander is not None
        try:
            return getattr(self._commander, hook)(*arguments)
        except (Exception, SystemExit) as error:  # An exit with code 0 would pass for success, with no policy.
            if is_machine_failure(error):
                raise
            raise self.error(f"failed in {hook}:\n{traceback.format_exc().strip()}") from None

    def state_dict(self) -> State:
        if self._commander is None and self._loaded is None:
            return State({"commander": None})
        state = self._loaded if self._commander is None else self._commander.state
        return State({"commander": self.to_json(state, "state")})

    def load_state_dict(self, state: State) -> None:
        text = msgspec.convert(state.values.get("commander"), str | None)
        self._loaded = None if text is None else json.loads(text)

    def to_json(self, value: Any, what: str) -> str:
        """Returns a commander's value as JSON. It refuses what would not come back the same in a resumed run."""
        try:
            text = json.dumps(value, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise self.error(f"has {what} that JSON cannot hold: {error}") from None
        if not _is_plain(value):
            raise self.error(
                f"has {what} that JSON would change: use only dict with text keys, list, str, int, float, bool and None"
            )
        if len(text) > MAX_STATE_BYTES:
            raise self.error(f"has {what} of more than {MAX_STATE_BYTES:,} bytes")
        return text

    def error(self, text: str) -> UnfixableError:
        """Returns an error whose message is the commander's name, followed by `text`."""
        return UnfixableError(f"the commander {self._settings.name} {text}")


def _is_plain(value: Any) -> bool:
    """It compares exact types, because a subclass such as Counter would come back as its base class."""
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, int, bool) or isinstance(value, float)


def _find_class(name: str, imports: list[str]) -> type[BaseCommander]:
    module, _, attribute = name.partition(":")
    try:
        modules = [import_users_module(path) for path in [*imports, *([module] if attribute else [])]]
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
