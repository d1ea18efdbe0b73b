"""The messages that programs send and receive."""

import os
from collections.abc import Iterable
from enum import Enum
from random import Random
from typing import Any

# This has its own generator, because a program that seeds `random` would otherwise repeat another program's ids.
_ids = Random()
os.register_at_fork(after_in_child=_ids.seed)


def new_id() -> str:
    """Returns a random id for a message or a session."""
    return _ids.getrandbits(96).to_bytes(12).hex()


class SessionType(Enum):
    """The kind of exchange that a `SessionMessage` belongs to."""

    TASK = "task"
    """Work that the receiver does. With the message cache on, it goes to a replacement if the receiver dies doing it.
    """
    NOTIFICATION = "notification"
    """Information for the receiver. It counts as handled as soon as it has been read."""


class TaskSessionStage(Enum):
    """How far a task has come."""

    REQUEST = "task_request"
    """The message asks for the task to be done."""
    RECEIVE = "task_receive"
    """The message acknowledges the request, and the result will follow."""
    COMPLETE = "task_complete"
    """The message is the final reply."""


class NotificationSessionStage(Enum):
    """How far a notification has come."""

    REQUEST = "notification_request"
    """The message is the notification itself."""
    RECEIVE = "notification_receive"
    """The message is a reply to the notification."""


SessionStage = TaskSessionStage | NotificationSessionStage


class Message:
    """A tagged payload for one peer.

    Args:
        tag: What the message is about, usually a string or an enum member.
        source: The sender's name. On arrival, it is always the name of the proxy that sent the message.
        destination: The name of the peer to send it to.
        payload: The content. It may hold None, numbers, strings, bytes, lists, tuples, sets, mappings, NumPy arrays,
            torch tensors, and enums, named tuples and dataclasses of classes that the receiver has imported.
        session_id: The id that a request shares with its replies. By default, it is the message's own id.
    """

    route: Any = None
    """Where a reply goes. The proxy sets it when the message arrives."""

    def __init__(
        self, tag: Any, source: str, destination: str, payload: Any = None, *, session_id: str | None = None
    ) -> None:
        self.tag = tag
        self.source = source
        self.destination = destination
        self.payload = payload
        self.message_id = new_id()
        """A random id of this message."""
        self.session_id = self.message_id if session_id is None else session_id

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.tag!r}, {self.source!r} -> {self.destination!r})"


class SessionMessage(Message):
    """A `Message` that also records the kind of exchange that it belongs to, and how far that has come.

    Args:
        tag: What the message is about, usually a string or an enum member.
        source: The sender's name.
        destination: The name of the peer to send it to.
        payload: The content, as for `Message`.
        session_type: Whether the exchange is a task or a notification.
        session_stage: The stage of the exchange. By default, it is the request.
        session_id: The id that a request shares with its replies. By default, it is the message's own id.
    """

    def __init__(
        self,
        tag: Any,
        source: str,
        destination: str,
        payload: Any = None,
        session_type: SessionType = SessionType.TASK,
        session_stage: SessionStage | None = None,
        *,
        session_id: str | None = None,
    ) -> None:
        super().__init__(tag, source, destination, payload, session_id=session_id)
        self.session_type = session_type if isinstance(session_type, SessionType) else SessionType(session_type)
        task = self.session_type is SessionType.TASK
        self.session_stage = session_stage or (TaskSessionStage.REQUEST if task else NotificationSessionStage.REQUEST)


class Replies(list[Message]):
    """A list of replies in the order of their requests."""

    def __init__(self, replies: Iterable[Message] = (), missing: Iterable[str] = ()) -> None:
        super().__init__(replies)
        self.missing = list(missing)
        """The names of the peers that were lost before they answered."""


def follow_up(received: Message, source: str, destination: str, tag: Any, payload: Any) -> Message:
    """Returns a new message in the session of `received`. If `tag` is None, it keeps the received tag."""
    tag, session = received.tag if tag is None else tag, received.session_id
    if not isinstance(received, SessionMessage):
        return Message(tag, source, destination, payload, session_id=session)
    kind, stage = received.session_type, received.session_stage
    return SessionMessage(tag, source, destination, payload, kind, stage, session_id=session)


def reply_stage(session_type: SessionType, *, ack: bool) -> SessionStage:
    """Returns the stage of a reply in a session of this type."""
    if session_type is SessionType.NOTIFICATION:
        return NotificationSessionStage.RECEIVE
    return TaskSessionStage.RECEIVE if ack else TaskSessionStage.COMPLETE
