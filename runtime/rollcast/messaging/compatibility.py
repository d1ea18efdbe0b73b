"""The rules for peers that speak another protocol version: what to say about them, and who gives up.

Both sides refuse each other, but a proxy gives up only if it cannot get the peers that it needs. So an actor with the
wrong image exits while a healthy learner goes on, and a learner exits only if too few usable actors remain.
"""

from collections.abc import Set
from dataclasses import dataclass

from rollcast import version
from rollcast.messaging import wire

GRACE_SECONDS = 1.0
"""How long after a refusal a proxy waits before it gives up, because a compatible peer may be connecting as well."""


@dataclass(frozen=True)
class Refusal:
    """A peer that was refused because it speaks another protocol version."""

    member: wire.Member
    reason: str
    """The sentences that the user sees. They name both releases and the remedy."""
    at: float
    """When the peer was refused, on the clock of the `PeerTable`."""


def describe_mismatch(me: str, peer: str, peer_protocol: int, peer_release: str) -> str:
    """Explains to the user why the process named `me` cannot talk to the one named `peer`."""
    return (
        f"{me} runs Rollcast {version.__version__} (protocol {wire.PROTOCOL_VERSION}), but {peer} runs Rollcast "
        f"{peer_release} (protocol {peer_protocol}), so they cannot exchange messages. "
        "Run every component from one image, or with one release of Rollcast"
    )


def can_still_get(needed: int, *, total: int, usable: Set[str], unusable: Set[str]) -> bool:
    """Returns whether `needed` compatible peers of one type are connected, or may yet connect.

    Args:
        needed: The number of peers that this proxy cannot work without.
        total: The number of peers of this type that the group is meant to have.
        usable: The names of the compatible peers that are connected, or are expected back.
        unusable: The names of the peers that were refused, or will not return.
    """
    unseen = max(total - len(usable | unusable), 0)
    return len(usable - unusable) + unseen >= needed


def is_learner_name(name: str) -> bool:
    """Returns whether a component's name has the form `JOB-learner-N`."""
    return name.rpartition("-")[0].endswith("-learner")
