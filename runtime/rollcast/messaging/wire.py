"""The packets that proxies send each other. The first frame of every ZeroMQ message is one of them."""

from collections.abc import Sequence

import msgspec

from rollcast import version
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

PROTOCOL_VERSION = 2
"""The version of everything that components send each other. Peers with different versions refuse each other.

Raise it with any change that the previous release could misread: to a packet here, to the codec, or to a class that
travels in a payload, such as the tasks and results of `rollcast.training`. A payload names its classes by module path,
so moving or renaming one of them is such a change. Release 0.1.0 sends no version, and counts as protocol 1.

`Member`, `Hello` and the registry's entries must stay readable by every release, or a refusal could not say why.
"""


class Member(msgspec.Struct, frozen=True):
    """One process of a group, as the registry lists it."""

    name: str
    type: str
    address: str
    instance: str
    """A random id that is new for every proxy."""
    incarnation: int = 0
    """The number that the supervisor gave this start of the component, or 0 outside a job."""
    started: int = 0
    """When the proxy was created, in nanoseconds since the epoch."""

    @property
    def rank(self) -> tuple[int, int]:
        """The order among processes that have the same name. The one with the higher rank keeps the name."""
        return self.incarnation, self.started


class _Packet(msgspec.Struct, array_like=True):
    sender: str
    """The instance id of the proxy that sent the packet."""


class Hello(_Packet, tag=8):
    """The handshake, which is the first packet on every connection. A later protocol may only append fields."""

    member: Member
    dial: int
    """The number of times that the sender has connected to this peer. A rise means that messages may be lost."""
    protocol: int = msgspec.field(default_factory=lambda: PROTOCOL_VERSION)
    """The sender's protocol version."""
    release: str = msgspec.field(default_factory=lambda: version.__version__)
    """The sender's release of Rollcast. It is only for the text of a refusal."""


class LegacyHello(_Packet, tag=0):
    """The handshake of release 0.1.0, which has no protocol version."""

    member: Member
    dial: int


class Bye(_Packet, tag=1):
    """The last packet before a clean close."""


class Superseded(_Packet, tag=9):
    """Tells the proxy with this instance id that a later process has taken its name."""

    instance: str


class LegacySuperseded(_Packet, tag=2):
    """Release 0.1.0's form of `Superseded`. It has its own tag so that a peer of that release cannot stop this one."""

    instance: str


class Receipt(_Packet, tag=3):
    """Confirms that the program has read a message, or has handled a task, so the sender need not keep it."""

    key: int


class Moved(_Packet, tag=4):
    """Tells the first sender that its request was forwarded, and that `holder` now owes the reply."""

    key: int
    holder: Member


class Refused(_Packet, tag=5):
    """Tells the sender that its request could not be decoded, so no reply will come."""

    key: int
    cause: str


class Undelivered(_Packet, tag=7):
    """Tells the first sender that its request was forwarded to `holder`, who is absent and will not get it."""

    key: int
    holder: str


class Route(msgspec.Struct, array_like=True):
    """The address for a reply: the process that waits for it, and that process's key for the request."""

    origin: Member
    key: int


class Data(_Packet, tag=6):
    """A program's message. The large arrays of its payload follow in frames of their own."""

    session_id: str
    message_id: str
    session: tuple[SessionType, str] | None
    body: msgspec.Raw
    """The tag and the payload. They are decoded only when the program takes the message."""
    key: int = 0
    """The sender's sequence number for this message."""
    answers: int = 0
    """The key of the request that this message replies to, or 0."""
    ack: bool = False
    wants_receipt: bool = False
    route: Route | None = None
    """Where the reply goes, if this is a forwarded request."""


Packet = Hello | Bye | Superseded | Receipt | Moved | Refused | Undelivered | Data | LegacyHello | LegacySuperseded

encode = msgspec.msgpack.Encoder().encode
_decoder: msgspec.msgpack.Decoder[Packet] = msgspec.msgpack.Decoder(Packet)
_STAGES: dict[str, SessionStage] = {stage.value: stage for stage in (*TaskSessionStage, *NotificationSessionStage)}


def decode(frame: Buffer) -> Packet | None:
    """Returns the packet in a frame, or None if the frame is malformed."""
    try:
        return _decoder.decode(frame)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def encode_message(message: Message, sender: str, packer: Packer) -> tuple[Data, list[Buffer]]:
    """Returns a message's packet and its extra frames. Later changes to the payload do not affect them."""
    if not isinstance(message.session_id, str):
        raise CodecError(f"a session id is a str, not a {type(message.session_id).__name__}")
    body, frames = packer.pack({"t": message.tag, "p": message.payload})
    session = (message.session_type, message.session_stage._value_) if isinstance(message, SessionMessage) else None
    return Data(sender, message.session_id, message.message_id, session, msgspec.Raw(body)), frames


def decode_message(
    data: Data, frames: Sequence[Buffer], source: str, destination: str, *, allow_pickle: bool
) -> Message:
    """Rebuilds the message that `encode_message` was given. Raises `CodecError` if it cannot."""
    content = unpack(memoryview(data.body), frames, allow_pickle=allow_pickle)
    # This skips __init__, which would generate an id only for it to be replaced.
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
