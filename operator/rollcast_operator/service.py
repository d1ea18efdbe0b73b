"""The operator's process. Every replica runs kopf and serves the probes, and the leader also runs the workers."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from aiohttp import web
from prometheus_client import generate_latest

from rollcast_operator import handlers
from rollcast_operator.api import TRAINING_JOB, TRAINING_SWEEP, ApiError, Kind, KubernetesApi, load_credentials
from rollcast_operator.claims import ClaimReconciler
from rollcast_operator.health import WatchHealth
from rollcast_operator.lease import LeaderElection
from rollcast_operator.metrics import OperatorMetrics
from rollcast_operator.reconciler import Reconciler
from rollcast_operator.settings import Settings
from rollcast_operator.sweep_reconciler import SweepReconciler
from rollcast_operator.work_queue import JobKey, WorkQueue

log = logging.getLogger(__name__)

WORKERS, WORKERS_PER_NAMESPACE = 24, 8
SWEEP_WORKERS, SWEEP_WORKERS_PER_NAMESPACE = 4, 2
CLAIM_WORKERS = 2
MAX_BACKOFF_SECONDS = 30
MAX_COOLDOWN_SECONDS = 0.5

_Reconcile = Callable[[JobKey], Awaitable[float | None]]


class OperatorService:
    """One replica of the operator: kopf's watches, the work queue and its workers, the Lease, and the HTTP server."""

    def __init__(self, api: KubernetesApi, settings: Settings) -> None:
        self._api = api
        self._settings = settings
        self._queue = WorkQueue(WORKERS_PER_NAMESPACE)
        self._reconciler = Reconciler(api, settings, self._queue.add)
        self._sweep_queue, self._sweeps = WorkQueue(SWEEP_WORKERS_PER_NAMESPACE), SweepReconciler(api, settings)
        self._claim_queue = WorkQueue(CLAIM_WORKERS)
        self._health = WatchHealth(settings.watch_timeout_seconds)
        self._metrics = OperatorMetrics(self._reconciler.caches, self._queue, self._sweeps.caches)
        self._election = LeaderElection(api, settings.lease)

    async def run(self, host: str | None, port: int) -> None:
        """Runs until the process gets a signal, or until the Lease or the watches are lost."""
        await self._start_http_server(host, port)
        for kind in (TRAINING_JOB, TRAINING_SWEEP):
            await self._wait_for_crd(kind)

        queues = self._queue, self._sweep_queue, self._claim_queue
        memo = handlers.Memo(self._settings, self._api, *queues, self._reconciler, self._health, asyncio.Event())
        leading, stopping = asyncio.create_task(self._lead()), asyncio.create_task(memo.stopping.wait())
        watching = asyncio.create_task(handlers.run_kopf(memo))
        await asyncio.wait([leading, stopping, watching], return_when=asyncio.FIRST_COMPLETED)
        if leading.done():
            leading.result()
        leading.cancel()
        await asyncio.wait([leading])
        await self._election.release()
        if watching.done():
            watching.result()

    async def _wait_for_crd(self, kind: Kind) -> None:
        """Helm creates the CRD and this pod together, and kopf looks for the resource only once."""
        while True:
            try:
                await self._api.find(kind, self._settings.watch_namespace, limit=1)
                return
            except ApiError as error:
                log.warning("%ss cannot be listed yet: %s", kind.name, error)
                await asyncio.sleep(2)

    async def _lead(self) -> None:
        """Waits for the Lease, and runs the workers for as long as this replica holds it."""
        await self._election.acquire()
        log.info("leading, for %s", self._settings.watch_namespace or "all namespaces")
        self._metrics.mark_leader()
        workers = self._start_workers(WORKERS, self._queue, self._reconciler.reconcile)
        workers += self._start_workers(SWEEP_WORKERS, self._sweep_queue, self._sweeps.reconcile)
        claims = ClaimReconciler(self._api, self._settings)
        workers += self._start_workers(CLAIM_WORKERS, self._claim_queue, claims.reconcile)
        try:
            await self._election.keep_renewing()
        finally:
            for worker in workers:
                worker.cancel()
            for key in list(self._reconciler.caches):
                self._reconciler.forget(key)

    def _start_workers(self, count: int, queue: WorkQueue, reconcile: _Reconcile) -> list[asyncio.Task[None]]:
        failed_passes = Counter[JobKey]()
        return [asyncio.create_task(self._run_worker(queue, reconcile, failed_passes)) for _ in range(count)]

    async def _run_worker(self, queue: WorkQueue, reconcile: _Reconcile, failed_passes: Counter[JobKey]) -> None:
        """Reconciles one object after another. A pass that fails is tried again with exponential backoff."""
        while True:
            key = await queue.take()
            started_at = time.monotonic()
            try:
                requeue_after = await reconcile(key)
                del failed_passes[key]
            except Exception as error:
                log.error("%s: the pass failed: %s", key, error, exc_info=not isinstance(error, ApiError))
                self._metrics.reconcile_errors.inc()
                failed_passes[key] += 1
                requeue_after = min(0.1 * 2 ** min(failed_passes[key], 10), MAX_BACKOFF_SECONDS)
            seconds = time.monotonic() - started_at
            self._metrics.reconcile_seconds.observe(seconds)
            queue.done(key, requeue_after=requeue_after, cooldown=min(seconds, MAX_COOLDOWN_SECONDS))

    async def _start_http_server(self, host: str | None, port: int) -> None:
        app = web.Application()
        app.add_routes(
            [web.get("/metrics", self._serve_metrics), web.get("/{probe:healthz|readyz}", self._serve_probe)]
        )
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, host, port).start()

    async def _serve_metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._metrics.registry), content_type="text/plain", charset="utf-8")

    async def _serve_probe(self, request: web.Request) -> web.Response:
        if dead := self._health.dead_watches(allow_startup=request.match_info["probe"] == "healthz"):
            return web.Response(status=503, text=f"not watching {' and '.join(dead)}\n")
        return web.Response(text="ok\n")


async def serve(settings: Settings, host: str | None, port: int) -> None:
    """Runs one replica of the operator, which serves its metrics and probes at `host` and `port`."""
    await OperatorService(KubernetesApi(await load_credentials()), settings).run(host, port)
