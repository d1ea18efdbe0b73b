"""For tests that talk to a proxy without being one."""

import msgspec

from rollcast.messaging import wire


def listed_member(redis, group, kind):
    """The only member of this type that the registry lists."""
    [entry] = redis.client.hvals(f"{group.name}:{kind}")
    return msgspec.convert(msgspec.json.decode(entry)["member"], wire.Member)
