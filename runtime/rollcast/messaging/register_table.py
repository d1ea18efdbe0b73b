"""Collects messages until the event that a handler waits for is complete."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from fractions import Fraction
from typing import Any

from rollcast.messaging.message import Message

Event = str | tuple[Any, ...]
Handler = Callable[..., Any]
GetPeers = Callable[[str], Sequence[str]]

MAX_DEPTH = 100


_OPERATORS = {"AND": True, "&&": True, "OR": False, "||": False}
"""Whether each operator needs all of its events."""


class _OneMessage(list[Message]):
    """The only message of an event. It is that message, as MARO's handlers expect, and also a list that holds it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not self:
            raise AttributeError(name)
        return getattr(self[0], name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self[0], name, value)

    def __eq__(self, other: object) -> bool:
        return list(self) == (list(other) if isinstance(other, list) else [other])

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return _OneMessage, (list(self),)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` accepts both this class and the real one."""
        return type(self[0]) if self else list


class _SimpleEvent:
    """An event "source_type:tag:amount". It holds matching messages until enough distinct peers have sent one."""

    def __init__(self, event: str, get_peers: GetPeers) -> None:
        # The tag may hold colons itself.
        parsed = re.fullmatch(r"([^:]+):(.+):(?:([0-9]+)|([0-9]+(?:\.[0-9]+)?)%)", event)
        if not parsed or not (int(parsed[3]) > 0 if parsed[3] else 0 < Fraction(parsed[4]) <= 100):
            raise ValueError(f"an event looks like 'worker:result:3' or 'worker:result:50%'; found {event!r}")
        self._type, self._tag, self._count, self._percent = parsed.groups()
        self._get_peers = get_peers
        self._held: list[Message] = []
        self._known: set[str] = set()

    def push(self, message: Message) -> None:
        if self._tag != "*" and self._tag not in _spellings(message.tag):
            return
        # A peer may have left by the time its last message is read, so the message's own record comes first.
        origin = message.route.origin if message.route else None
        if origin and origin.name == message.source:
            matches = self._type in ("*", origin.type)
        else:
            if self._type != "*" and message.source not in self._known:
                self._known.update(self._get_peers(self._type))
            named_after_type = message.source.startswith((f"{self._type}.", f"{self._type}_proxy_"))  # As in MARO.
            matches = self._type == "*" or message.source in self._known or named_after_type
        if matches:
            self._held.append(message)

    def ready(self) -> list[Message] | None:
        amount = int(self._count or math.ceil(Fraction(self._percent) * len(self._get_peers(self._type)) / 100))
        firsts: dict[str, Message] = {}
        for message in self._held:
            firsts.setdefault(message.source, message)
            if len(firsts) >= amount:
                return list(firsts.values())
        return None

    def discard(self, messages: Sequence[Message] | None) -> None:
        self._held = [] if messages is None else [held for held in self._held if held not in messages]


class _CombinedEvent:
    """Several events that are joined by AND or by OR."""

    def __init__(self, parts: list["_SimpleEvent | _CombinedEvent"], *, needs_all: bool) -> None:
        self._parts, self._needs_all = parts, needs_all

    def push(self, message: Message) -> None:
        for part in self._parts:
            part.push(message)

    def ready(self) -> list[Message] | None:
        ready = [messages for part in self._parts if (messages := part.ready())]
        if not ready or (self._needs_all and len(ready) < len(self._parts)):
            return None
        return list(dict.fromkeys(m for messages in ready for m in messages)) if self._needs_all else ready[0]

    def discard(self, messages: Sequence[Message] | None) -> None:
        for part in self._parts:
            part.discard(messages)


class RegisterTable:
    """Holds incoming messages, and reports a handler as ready once all the messages of its event have arrived.

    An event is a string `"source_type:tag:amount"`, such as `"worker:result:3"`, with `*` for any type or any tag. The
    amount counts distinct senders. It is a number, or a percentage of the live peers of that type, rounded up, as in
    `"worker:result:50%"`. A tuple of events that ends in `"AND"` or `"OR"`, or in `"&&"` or `"||"`, combines them, and
    may be nested 100 deep.

    Args:
        get_peers: A proxy's `get_peers` method, or a mapping from each type to the names of its peers.
    """

    def __init__(self, get_peers: GetPeers | Mapping[str, Sequence[str]]) -> None:
        self._get_peers = _lookup_in(get_peers) if isinstance(get_peers, Mapping) else get_peers
        self._handlers: list[tuple[_SimpleEvent | _CombinedEvent, Handler]] = []

    def register_event_handler(self, event: Event, handler: Handler) -> None:
        """Adds a handler for an event. The table never calls it, but returns it from `get`.

        Raises:
            ValueError: The event is malformed.
        """
        self._handlers.append((self._parse(event, 0), handler))

    def push(self, message: Message) -> None:
        """Gives a message to every event that it matches. A message that matches none is discarded."""
        for condition, _ in self._handlers:
            condition.push(message)

    def get(self) -> list[tuple[Handler, list[Message]]]:
        """Returns a `(handler, messages)` pair for each completed event. A handler gets each message only once.

        If there is only one message, `messages` also acts as that message: `messages.payload` is `messages[0].payload`.
        """
        ready = []
        for condition, handler in self._handlers:
            while messages := condition.ready():
                condition.discard(messages)
                ready.append((handler, _OneMessage(messages) if len(messages) == 1 else messages))
        return ready

    def clear(self) -> None:
        """Discards the messages that are held. The handlers stay registered."""
        for condition, _ in self._handlers:
            condition.discard(None)

    def _parse(self, event: Event, depth: int) -> _SimpleEvent | _CombinedEvent:
        if isinstance(event, str):
            return _SimpleEvent(event, self._get_peers)
        if depth >= MAX_DEPTH:
            raise ValueError(f"events may be nested at most {MAX_DEPTH} deep")
        if not isinstance(event, tuple) or len(event) < 2 or event[-1] not in list(_OPERATORS):
            raise ValueError(f"a combined event is a tuple of events that ends in 'AND' or 'OR'; found {event!r}")
        return _CombinedEvent([self._parse(part, depth + 1) for part in event[:-1]], needs_all=_OPERATORS[event[-1]])


def _spellings(tag: Any) -> tuple[str, ...]:
    return (str(tag), str(tag.value), tag.name) if isinstance(tag, Enum) else (str(tag),)


def _lookup_in(peers: Mapping[str, Sequence[str]]) -> GetPeers:
    return lambda kind: [name for names in peers.values() for name in names] if kind == "*" else peers.get(kind, ())
