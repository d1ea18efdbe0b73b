"""kopf's part: it watches jobs and their pods, and each event puts a job on the queue.

Only event handlers are used. kopf's other kinds add finalizers and annotations, and save a status without a version
check.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import aiohttp
import kopf

from rollcast.spec import labels
from rollcast_operator.controller.api import Api, Handler
from rollcast_operator.controller.work_queue import Key
from rollcast_operator.settings import Settings

_JOBS = ("rollcast.dev", "v1alpha1", "trainingjobs")
_PODS = ("", "v1", "pods")


class Watches:
    def __init__(self, api: Api, settings: Settings, notify: Callable[[Key], None]) -> None:
        self.stopping = asyncio.Event()
        self._api = api
        self._settings = settings
        self._notify = notify
        self._began = time.monotonic()
        self._opened = dict.fromkeys((_JOBS[-1], _PODS[-1]), -math.inf)
        self._versions: dict[Key, tuple[object, ...]] = {}

    def dead(self, *, starting_counts: bool) -> list[str]:
        """The watches that have not been opened lately. The server ends each one often, so a live one keeps opening."""
        floor = -math.inf if starting_counts else self._began
        limit = time.monotonic() - self._settings.watch_timeout_seconds
        return [resource for resource, opened in self._opened.items() if max(opened, floor) < limit]

    async def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        registry, options = kopf.OperatorRegistry(), kopf.OperatorSettings()
        kopf.on.login(registry=registry)(self._login)
        kopf.on.cleanup(registry=registry)(self._stop)
        kopf.on.event(*_JOBS, registry=registry)(self._job_changed)
        kopf.on.event(*_PODS, registry=registry)(self._pod_changed)
        options.scanning.disabled = True
        options.posting.enabled = False
        options.watching.label_selectors[_PODS] = labels.JOB_UID
        options.watching.chunk_size = 500
        options.watching.server_timeout = max(self._settings.watch_timeout_seconds // 3, 1)
        options.watching.inactivity_timeout = options.watching.server_timeout * 1.5
        options.queueing.idle_timeout = 0.5
        logging.getLogger("kopf").setLevel(logging.WARNING)
        namespace = self._settings.watch_namespace
        await kopf.operator(
            registry=registry,
            settings=options,
            standalone=True,
            clusterwide=not namespace,
            namespaces=[namespace] if namespace else [],
        )

    async def _login(self, **_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=self._api.server, aiohttp_session=self._api.open_session(self._note_watch))

    async def _stop(self, **_: Any) -> None:
        self.stopping.set()

    async def _note_watch(self, request: aiohttp.ClientRequest, handler: Handler) -> aiohttp.ClientResponse:
        response = await handler(request)
        if response.ok and "watch" in request.url.query:
            self._opened[request.url.name] = time.monotonic()
        return response

    async def _job_changed(self, event: kopf.RawEvent, **_: Any) -> None:
        meta = event["object"]["metadata"]
        key, version = Key(meta["namespace"], meta["name"]), (meta["uid"], meta.get("generation"))
        if event["type"] == "DELETED":
            self._versions.pop(key, None)
        elif self._versions.get(key) == version:
            return  # The echo of our own status write.
        else:
            self._versions[key] = version
        self._notify(key)

    async def _pod_changed(self, meta: kopf.Meta, **_: Any) -> None:
        for owner in meta.get("ownerReferences", ()):
            if owner["kind"] == "TrainingJob" and owner["name"] == meta["labels"].get(labels.JOB):
                self._notify(Key(meta["namespace"], owner["name"]))
