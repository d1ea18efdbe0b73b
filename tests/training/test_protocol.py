"""Messages name their classes by module path, so a change to any of them needs a new protocol version."""

import dataclasses
import typing
from hashlib import sha256

from rollcast import interfaces
from rollcast.messaging.wire import PROTOCOL_VERSION
from rollcast.training import protocol
from rollcast.training.parallel import chunks, messages

# A line is added for each new version, and none is ever changed once it has been released.
DIGESTS = {2: "ccffee5e4090"}


def classes_in(annotation, found):
    if dataclasses.is_dataclass(annotation) and annotation not in found:
        found.add(annotation)
        for field in typing.get_type_hints(annotation).values():
            classes_in(field, found)
    for argument in typing.get_args(annotation):
        classes_in(argument, found)
    return found


def test_the_classes_on_the_wire_change_only_with_the_protocol_version():
    found = set()
    for value in (*vars(protocol).values(), *vars(messages).values(), chunks.Chunk, interfaces.State):
        if isinstance(value, type):
            classes_in(value, found)
    lines = sorted(f"{c.__module__}.{c.__name__} {sorted(f.name for f in dataclasses.fields(c))}" for c in found)
    assert {"Trajectory", "Space", "OpenEpisode", "EnvConfig", "TrunkSpec"} <= {cls.__name__ for cls in found}
    digest = sha256("\n".join(lines).encode()).hexdigest()[:12]
    assert DIGESTS.get(PROTOCOL_VERSION) == digest, "raise PROTOCOL_VERSION, and add its digest to DIGESTS"
