"""`spec.faultTolerance`: what happens when components fail."""

from typing import Annotated

from pydantic import Field

from rollcast.spec.base import INT32_MAX, Count, Model, Seconds


class MessageCache(Model):
    """Messages that your own programs send to a peer while it is away."""

    enabled: bool = True
    """Keep them for the peer's replacement."""
    max_length: Count = 1024
    """The most that are kept for one peer. Beyond it the oldest is dropped, logged and counted."""


class FaultTolerance(Model):
    """How the job rides out failures."""

    enable_rejoin: bool = True
    """Restart components. If false, a failed or disrupted learner or actor fails the job."""
    minimal_peers: Count = 1
    """The fewest actors that the learner works with."""
    startup_timeout_seconds: Seconds = 1800
    """The job fails if the learner and its minimal peers have not started by then."""
    timeout_for_minimal_peers_seconds: Seconds = 300
    """How long the learner waits, with too few actors, before it fails the job."""
    peer_timeout_seconds: Annotated[float, Field(ge=1, le=3600)] = 10
    """A frozen or cut-off peer counts as lost within this time. A killed one is noticed at once."""
    max_rejoin_times: Annotated[int, Field(ge=0, le=INT32_MAX)] = 5
    """Restarts in a row for each component. Ten healthy minutes clear the count."""
    remove_failed_containers: bool = False
    """Delete a failed pod that will not be restarted, instead of keeping it for its logs."""
    max_message_bytes: Annotated[int, Field(ge=2**20, le=2**53)] = 2**33
    """A larger message is refused by its sender. If one arrives all the same, it is dropped and counted."""
    message_cache: MessageCache = MessageCache()
    """The cache of messages for absent peers."""
