"""What proxies send each other. The first frame of every ZeroMQ message is one of these packets."""

from collections.abc import Sequence

import msgspec

from rollcast.messaging.codec import Buffer, Packer, unpack
from rollcast.messaging.errors import CodecError
from rollcast.messaging.message import (
    Message,
    NotificationSessionStage,
    SessionMessage,
    SessionStage,
    SessionType,
    TaskSessionStage,
)


class Member(msgspec.Struct, frozen=True):
    """One process of a group, as the registry lists it."""

    name: str
    type: str
    address: str
    instance: str
    """Random, and new for every proxy."""
    incarnation: int = 0
    started: int = 0

    @property
    def rank(self) -> tuple[int, int]:
        """Of two members with one name, the higher rank wins."""
        return self.incarnation, self.started


class _Packet(msgspec.Struct, array_like=True):
    sender: str
    """The sender's instance."""


class Hello(_Packet, tag=0):
    """First on every connection."""

    member: Member
    dial: int
    """Counts the sender's connections to this peer. A second one means that messages may have been lost."""


class Bye(_Packet, tag=1):
    """Last before a clean close."""


class Superseded(_Packet, tag=2):
    instance: str


class Receipt(_Packet, tag=3):
    """The program has taken this message, or has handled this task, so the sender need not keep it."""

    key: int


class Moved(_Packet, tag=4):
    """A request was forwarded, and `holder` now owes the reply."""

    key: int
    holder: Member


class Refused(_Packet, tag=5):
    """A request could not be decoded, so no reply will come."""

    key: int
    cause: str


class Undelivered(_Packet, tag=7):
    """A request was forwarded to `holder`, who is absent and will not get it."""

    key: int
    holder: str


class Route(msgspec.Struct, array_like=True):
    """Who waits for the reply, and their key for the request."""

    origin: Member
    key: int


class Data(_Packet, tag=6):
    session_id: str
    message_id: str
    session: tuple[SessionType, str] | None
    body: msgspec.Raw
    """The tag and the payload. They are decoded only when the program takes the message."""
    key: int = 0
    answers: int = 0
    """The key of the request that this replies to."""
    ack: bool = False
    wants_receipt: bool = False
    route: Route | None = None
    """Set on a forwarded request."""


Packet = Hello | Bye | Superseded | Receipt | Moved | Refused | Undelivered | Data

encode = msgspec.msgpack.Encoder().encode
_decoder: msgspec.msgpack.Decoder[Packet] = msgspec.msgpack.Decoder(Packet)
_STAGES: dict[str, SessionStage] = {stage.value: stage for stage in (*TaskSessionStage, *NotificationSessionStage)}


def decode(frame: Buffer) -> Packet | None:
    """None if the frame is malformed."""
    try:
        return _decoder.decode(frame)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def encode_message(message: Message, sender: str, packer: Packer) -> tuple[Data, list[Buffer]]:
    """The message as it is now: later changes to its payload are not sent."""
    if not isinstance(message.session_id, str):
        raise CodecError(f"a session id is a str, not a {type(message.session_id).__name__}")
    body, frames = packer.pack({"t": message.tag, "p": message.payload})
    session = (message.session_type, message.session_stage._value_) if isinstance(message, SessionMessage) else None
    return Data(sender, message.session_id, message.message_id, session, msgspec.Raw(body)), frames


def decode_message(
    data: Data, frames: Sequence[Buffer], source: str, destination: str, *, allow_pickle: bool
) -> Message:
    content = unpack(memoryview(data.body), frames, allow_pickle=allow_pickle)
    # Not through __init__, which would draw an id only for it to be replaced.
    message = object.__new__(Message if data.session is None else SessionMessage)
    try:
        message.tag, message.payload = content["t"], content["p"]
        if isinstance(message, SessionMessage) and data.session:
            message.session_type, message.session_stage = data.session[0], _STAGES[data.session[1]]
    except (KeyError, TypeError, IndexError) as error:
        raise CodecError(f"the message is malformed: {error!r}") from error
    message.source, message.destination = source, destination
    message.session_id, message.message_id = data.session_id, data.message_id
    return message
