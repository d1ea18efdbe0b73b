"""Tracks whether kopf's watches are alive, for the probes. kopf's own liveness endpoint does not look at them."""

import math
import time

import aiohttp

WATCHED_RESOURCES = ("trainingjobs", "trainingsweeps", "pods", "resourcequotas")


class WatchHealth:
    """When each watch was last opened. The API server ends watches often, so a live one keeps being reopened."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._started_at = time.monotonic()
        self._opened_at = dict.fromkeys(WATCHED_RESOURCES, -math.inf)

    async def record_watch(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """An aiohttp middleware that notes each watch request which the server accepts."""
        response = await handler(request)
        if response.ok and "watch" in request.url.query and request.url.name in WATCHED_RESOURCES:
            self._opened_at[request.url.name] = time.monotonic()
        return response

    def dead_watches(self, *, allow_startup: bool) -> list[str]:
        """The resources whose watch has not been opened within the timeout.

        With `allow_startup`, a new process has one timeout in which to open its first watches.
        """
        earliest = self._started_at if allow_startup else -math.inf
        limit = time.monotonic() - self._timeout_seconds
        return [resource for resource, opened_at in self._opened_at.items() if max(opened_at, earliest) < limit]
