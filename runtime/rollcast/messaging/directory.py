"""A group's members in the registry. Entries are signed, so only those who hold the token are listed."""

import hmac

import msgspec

from rollcast.messaging.registry import Registry
from rollcast.messaging.security import Security
from rollcast.messaging.wire import Member


class _Entry(msgspec.Struct):
    member: Member
    signature: str


class Directory:
    """Every method may raise RegistryError."""

    def __init__(self, registry: Registry, group: str, security: Security) -> None:
        self._registry, self._group, self._security = registry, group, security

    def holder(self, member: Member) -> Member | None:
        """Who is listed under this member's name."""
        return self._parse(self._registry.entry(self._key(member.type), member.name))

    def announce(self, member: Member) -> bool:
        """Lists the member, or returns False because a later one holds its name."""
        old = self._registry.entry(self._key(member.type), member.name)
        holder = self._parse(old)
        if holder and holder.rank > member.rank:
            return False
        self._registry.swap(self._key(member.type), member.name, old, self._entry(member))
        return True

    def members(self, component_type: str) -> list[Member]:
        """Also removes what another run or another program has left there."""
        key, members = self._key(component_type), []
        for name, entry in self._registry.entries(key).items():
            if member := self._parse(entry):
                members.append(member)
            else:
                self._registry.swap(key, name, entry, None)
        return members

    def remove(self, member: Member) -> None:
        """Leaves a successor's entry alone."""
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
