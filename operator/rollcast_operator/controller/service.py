"""Puts the operator together: watches and probes on every replica, and workers on the one that leads."""

import asyncio
import logging
import time
from collections import Counter

from aiohttp import web
from prometheus_client import generate_latest

from rollcast_operator.controller.api import Api, ApiError, credentials
from rollcast_operator.controller.lease import Election
from rollcast_operator.controller.metrics import Metrics
from rollcast_operator.controller.reconciler import Reconciler
from rollcast_operator.controller.watches import Watches
from rollcast_operator.controller.work_queue import Key, WorkQueue
from rollcast_operator.settings import Settings

log = logging.getLogger(__name__)

WORKERS, WORKERS_PER_NAMESPACE = 24, 16
MAX_BACKOFF_SECONDS = 30
MAX_REST_SECONDS = 0.5


class Service:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._api = api
        self._settings = settings
        self._queue = WorkQueue(WORKERS_PER_NAMESPACE)
        self._reconciler = Reconciler(api, settings, self._queue.add)
        self._watches = Watches(api, settings, self._queue.add)
        self._metrics = Metrics(self._reconciler.memories, self._queue)
        self._election = Election(api, settings.lease)
        self._failures: Counter[Key] = Counter()

    async def run(self, host: str | None, port: int) -> None:
        """Until a signal, or until the Lease or the watches are lost."""
        app = web.Application()
        app.add_routes([web.get("/metrics", self._scrape), web.get("/{probe:healthz|readyz}", self._probe)])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, host, port).start()
        await self._wait_for_definition()

        leading, stopping = asyncio.create_task(self._lead()), asyncio.create_task(self._watches.stopping.wait())
        watching = asyncio.create_task(self._watches.run())
        await asyncio.wait([leading, stopping, watching], return_when=asyncio.FIRST_COMPLETED)
        if leading.done():
            leading.result()
        leading.cancel()
        await asyncio.wait([leading])
        await self._election.resign()
        if watching.done():
            watching.result()

    async def _wait_for_definition(self) -> None:
        """Helm creates the CRD and this pod together, and kopf looks for the resource only once."""
        while True:
            try:
                await self._api.find("TrainingJob", self._settings.watch_namespace, limit="1")
                return
            except ApiError as error:
                log.warning("TrainingJobs cannot be listed yet: %s", error)
                await asyncio.sleep(2)

    async def _lead(self) -> None:
        await self._election.win()
        log.info("leading, for %s", self._settings.watch_namespace or "all namespaces")
        self._metrics.lead()
        workers = [asyncio.create_task(self._work()) for _ in range(WORKERS)]
        try:
            await self._election.hold()
        finally:
            for worker in workers:
                worker.cancel()
            for key in list(self._reconciler.memories):
                self._reconciler.forget(key)

    async def _work(self) -> None:
        while True:
            key = await self._queue.take()
            began = time.monotonic()
            try:
                again_in = await self._reconciler.reconcile(key)
                del self._failures[key]
            except Exception as error:
                log.error("%s: the pass failed: %s", key, error, exc_info=not isinstance(error, ApiError))
                self._metrics.errors.inc()
                self._failures[key] += 1
                again_in = min(0.1 * 2 ** min(self._failures[key], 10), MAX_BACKOFF_SECONDS)
            took = time.monotonic() - began
            self._metrics.seconds.observe(took)
            self._queue.done(key, again_in=again_in, rest=min(took, MAX_REST_SECONDS))

    async def _scrape(self, request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._metrics.registry), content_type="text/plain", charset="utf-8")

    async def _probe(self, request: web.Request) -> web.Response:
        dead = self._watches.dead(starting_counts=request.match_info["probe"] == "readyz")
        return (
            web.Response(status=503, text=f"not watching {' and '.join(dead)}\n") if dead else web.Response(text="ok\n")
        )


async def serve(settings: Settings, host: str | None, port: int) -> None:
    await Service(Api(await credentials()), settings).run(host, port)
