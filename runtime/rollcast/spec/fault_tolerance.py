"""`spec.faultTolerance`: what happens when components fail."""

from typing import Annotated

from pydantic import Field

from rollcast.spec.base import INT32_MAX, Count, Model, Seconds


class MessageCache(Model):
    """The cache of messages that your own programs send to a peer while it is disconnected."""

    enabled: bool = True
    """If true, messages for a disconnected peer are kept, and delivered when it or its replacement connects."""
    max_length: Count = 1024
    """The most messages that are kept for one peer. Beyond that, the oldest is dropped, logged and counted."""


class FaultTolerance(Model):
    """How the job handles failures of its components."""

    enable_rejoin: bool = True
    """If true, components are restarted. If false, a failed or disrupted learner or actor fails the job."""
    minimal_peers: Count = 1
    """The fewest actors that the learner works with."""
    startup_timeout_seconds: Seconds = 1800
    """The job fails if the learner and `minimalPeers` actors have not started within this time."""
    timeout_for_minimal_peers_seconds: Seconds = 300
    """How long the learner waits with fewer than `minimalPeers` actors before it fails the job."""
    peer_timeout_seconds: Annotated[float, Field(ge=1, le=3600)] = 10
    """A frozen or cut-off peer counts as lost within this time. A killed one is noticed at once."""
    learner_timeout_seconds: Annotated[float, Field(ge=1, le=INT32_MAX)] | None = None
    """The built-in learner is restarted once it has been stuck or frozen for this long. Without this field, the
    status only says so. A whole `learn` of your own algorithm must fit into this time."""
    max_rejoin_times: Annotated[int, Field(ge=0, le=INT32_MAX)] = 5
    """The most times in a row that a component is restarted. The count resets after it has run for ten minutes."""
    remove_failed_containers: bool = False
    """If true, a failed pod that will not be restarted is deleted. Otherwise it is kept for its logs."""
    max_message_bytes: Annotated[int, Field(ge=2**20, le=2**53)] = 2**33
    """The largest message. Its sender refuses a larger one, and its receiver drops and counts it."""
    message_cache: MessageCache = MessageCache()
    """The cache of messages that your own programs send to disconnected peers."""
