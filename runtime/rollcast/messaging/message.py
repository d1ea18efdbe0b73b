"""Messages, as programs see them."""

import os
from collections.abc import Iterable
from enum import Enum
from random import Random
from typing import Any

# A generator of our own: a program that seeds `random` would otherwise repeat another program's ids.
_ids = Random()
os.register_at_fork(after_in_child=_ids.seed)


def new_id() -> str:
    return _ids.getrandbits(96).to_bytes(12).hex()


class SessionType(Enum):
    TASK = "task"
    NOTIFICATION = "notification"


class TaskSessionStage(Enum):
    REQUEST = "task_request"
    RECEIVE = "task_receive"
    COMPLETE = "task_complete"


class NotificationSessionStage(Enum):
    REQUEST = "notification_request"
    RECEIVE = "notification_receive"


SessionStage = TaskSessionStage | NotificationSessionStage


class Message:
    """A tagged payload for one peer. On arrival, `source` is the name of the peer that sent it."""

    route: Any = None
    """Set on arrival, so that a reply finds whoever asked."""

    def __init__(
        self, tag: Any, source: str, destination: str, payload: Any = None, *, session_id: str | None = None
    ) -> None:
        self.tag = tag
        self.source = source
        self.destination = destination
        self.payload = payload
        self.message_id = new_id()
        self.session_id = self.message_id if session_id is None else session_id

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.tag!r}, {self.source!r} -> {self.destination!r})"


class SessionMessage(Message):
    """A message that also says what kind of exchange it belongs to, and how far that has come."""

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
    """Replies in the order of their requests. `missing` names the peers that were lost before they answered."""

    def __init__(self, replies: Iterable[Message] = (), missing: Iterable[str] = ()) -> None:
        super().__init__(replies)
        self.missing = list(missing)


def follow_up(received: Message, source: str, destination: str, tag: Any, payload: Any) -> Message:
    """Another message of the same session and kind. Without a tag, it keeps the received one."""
    tag, session = received.tag if tag is None else tag, received.session_id
    if not isinstance(received, SessionMessage):
        return Message(tag, source, destination, payload, session_id=session)
    kind, stage = received.session_type, received.session_stage
    return SessionMessage(tag, source, destination, payload, kind, stage, session_id=session)


def reply_stage(session_type: SessionType, *, ack: bool) -> SessionStage:
    if session_type is SessionType.NOTIFICATION:
        return NotificationSessionStage.RECEIVE
    return TaskSessionStage.RECEIVE if ack else TaskSessionStage.COMPLETE
