"""Refusing release 0.1.0, whose handshake has no protocol version. It counts as protocol 1.

That release cannot decode our `Hello`, so it never counts us as a peer and sends us no data. It has no packet for a
refusal either. The functions here combine the packets that it does know, so that it can be recognized, can log why it
was refused, and can be stopped.
"""

import os

from rollcast.messaging import wire

PROTOCOL = 1
RELEASE = "0.1.0"
# No program can have this component type, so nobody waits for such a member or broadcasts to it.
_PLACEHOLDER_TYPE = ""
_PROBE_NAME = "A later release's version check"


def is_placeholder(member: wire.Member) -> bool:
    """Returns whether a member was made up by `notice` or `probe`, and so is no process."""
    return member.type == _PLACEHOLDER_TYPE


def notice(text: str) -> list[wire.Packet]:
    """Returns packets that make release 0.1.0 log `text` as a warning.

    The only text from a peer that it logs at once is the peer's name. So a placeholder with the text as its name
    joins, connects again (which is the warning) and leaves. It has no address, so nothing can be sent to it.
    """
    member = _placeholder(f"{text}. The sender of this notice")
    return [*(wire.LegacyHello(member.instance, member, dial) for dial in (1, 2)), wire.Bye(member.instance)]


def probe(me: wire.Member) -> list[wire.Packet]:
    """Returns packets to which release 0.1.0 answers with `LegacySuperseded`, and which later releases ignore.

    They are for a peer that does not look for our type in the registry, and so never says hello. It does answer a
    process whose name a higher incarnation has taken, without counting that process as a peer.
    """
    later = _placeholder(_PROBE_NAME)
    earlier = wire.Member(_PROBE_NAME, _PLACEHOLDER_TYPE, me.address, me.instance, later.incarnation - 1)
    return [
        wire.LegacyHello(later.instance, later, 1),
        wire.Bye(later.instance),
        wire.LegacyHello(me.instance, earlier, 1),
    ]


def stop(me: wire.Member, peer: wire.Member) -> wire.Packet:
    """Returns the only packet that makes release 0.1.0 exit. It exits with code 64, so it is not restarted."""
    return wire.LegacySuperseded(me.instance, peer.instance)


def _placeholder(name: str) -> wire.Member:
    return wire.Member(name, _PLACEHOLDER_TYPE, address="", instance=os.urandom(8).hex(), incarnation=1)
