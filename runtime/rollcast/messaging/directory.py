"""A group's members in the registry. Entries are signed, so only processes that have the token can be listed.

Every protocol version must write the same entries. Release 0.1.0 removes an entry that differs in any byte from what it
would write, and peers that cannot find each other cannot be told why they do not connect.
"""

import hmac

import msgspec

from rollcast.messaging.registry import Registry
from rollcast.messaging.security import Security
from rollcast.messaging.wire import Member


class _Entry(msgspec.Struct):
    member: Member
    signature: str


class Directory:
    """Reads and writes the registry entries of one group. Every method may raise `RegistryError`."""

    def __init__(self, registry: Registry, group: str, security: Security) -> None:
        self._registry, self._group, self._security = registry, group, security

    def holder(self, member: Member) -> Member | None:
        """Returns the process that is listed under this member's name, if there is one."""
        return self._parse(self._registry.entry(self._key(member.type), member.name))

    def announce(self, member: Member) -> bool:
        """Lists the member and returns True, or returns False if a later process has its name."""
        old = self._registry.entry(self._key(member.type), member.name)
        holder = self._parse(old)
        if holder and holder.rank > member.rank:
            return False
        self._registry.swap(self._key(member.type), member.name, old, self._entry(member))
        return True

    def members(self, component_type: str) -> list[Member]:
        """Returns the listed members of one type, and removes entries that another run or program has left."""
        key, members = self._key(component_type), []
        for name, entry in self._registry.entries(key).items():
            if member := self._parse(entry):
                members.append(member)
            else:
                self._registry.swap(key, name, entry, None)
        return members

    def remove(self, member: Member) -> None:
        """Removes the member's entry, unless a later process has replaced it."""
        self._registry.swap(self._key(member.type), member.name, self._entry(member), None)

    def _key(self, component_type: str) -> str:
        return f"{self._group}:{component_type}"

    def _entry(self, member: Member) -> bytes:
        return msgspec.json.encode(_Entry(member, self._security.sign(msgspec.json.encode(member)).hex()))

    def _parse(self, entry: bytes | None) -> Member | None:
        try:
            member = msgspec.json.decode(entry or b"", type=_Entry).member
        except (msgspec.DecodeError, ValueError, RecursionError):
            return None
        return member if hmac.compare_digest(self._entry(member), entry or b"") else None
