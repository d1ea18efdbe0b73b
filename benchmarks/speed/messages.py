"""Calls from a master to four workers over loopback TCP: through the Proxy, and through bare pyzmq."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zmq

from benchmarks.speed.trials import Benchmark, Results
from rollcast import Proxy, SessionMessage, SessionType

WORKERS, MEGABYTE, SECONDS = 4, 2**20, 1.5
CALLS = ("round trip", "1 MB scatter and gather", "16 MB scatter and gather", "16 MB broadcast")


def microseconds(call: Callable[[], object]) -> float:
    for _ in range(3):
        call()
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        call()
        count += 1
    return elapsed / count * 1e6


def measure(
    who: str, small: Callable[[], object], scatter: Callable[..., object], broadcast: Callable[..., object]
) -> Results:
    medium, large = ([np.ones(size * MEGABYTE, np.uint8) for _ in range(WORKERS)] for size in (1, 16))
    calls: list[Callable[[], object]] = [small, partial(scatter, medium), partial(scatter, large)]
    calls.append(partial(broadcast, large[0]))
    return {f"{name}, {who}": microseconds(call) for name, call in zip(CALLS, calls, strict=True)}


@contextmanager
def workers(serve: Callable[[str], None], addresses: list[str]) -> Iterator[None]:
    processes = [multiprocessing.get_context("spawn").Process(target=serve, args=(one,)) for one in addresses]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.join()


def proxy_worker(registry: str) -> None:
    with Proxy("speed", "worker", {"master": 1}, redis_address=registry) as proxy:
        for message in proxy.receive():
            proxy.reply(message, payload=message.payload if message.tag == "echo" else None)


def through_the_proxy() -> Results:
    with tempfile.TemporaryDirectory() as scratch:
        registry = Path(scratch).as_uri()
        with (
            workers(proxy_worker, [registry] * WORKERS),
            Proxy("speed", "master", {"worker": WORKERS}, redis_address=registry) as proxy,
        ):
            names, me = proxy.get_peers(), proxy.component_name
            return measure(
                "Proxy",
                lambda: proxy.send(SessionMessage("echo", me, names[0], b"small")),
                lambda arrays: proxy.scatter("echo", SessionType.TASK, list(zip(names, arrays, strict=True))),
                lambda array: proxy.broadcast("take", SessionType.TASK, payload=array),
            )


def bare_worker(address: str) -> None:
    socket = zmq.Context().socket(zmq.PAIR)
    socket.connect(address)
    while True:
        frame = socket.recv(copy=False)
        if len(frame) < MEGABYTE:
            socket.send(frame.bytes)
        elif frame.buffer[0]:
            socket.send(np.frombuffer(frame.buffer, np.uint8).copy().data, copy=False)
        else:
            socket.send(b"")


def through_pyzmq() -> Results:
    """Like the Proxy, it copies each distinct array once, so that the caller may change it after the call."""
    context: zmq.Context[zmq.Socket[Any]] = zmq.Context()
    sockets = [context.socket(zmq.PAIR) for _ in range(WORKERS)]
    addresses = [f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}" for socket in sockets]

    def small() -> object:
        sockets[0].send(b"small")
        return sockets[0].recv()

    def gather() -> object:
        return [np.frombuffer(socket.recv(copy=False).buffer, np.uint8) for socket in sockets]

    def scatter(arrays: list[Any]) -> object:
        for socket, array in zip(sockets, arrays, strict=True):
            socket.send(array.copy(), copy=False)
        return gather()

    def broadcast(array: Any) -> object:
        snapshot = array.copy()
        snapshot[0] = 0  # A first byte of 0 asks for no echo.
        for socket in sockets:
            socket.send(snapshot, copy=False)
        return gather()

    try:
        with workers(bare_worker, addresses):
            return measure("pyzmq", small, scatter, broadcast)
    finally:
        context.destroy(linger=0)


def ratios(measured: Results) -> Results:
    return {
        f"{name}: the Proxy's time over pyzmq's": measured[f"{name}, Proxy"] / measured[f"{name}, pyzmq"]
        for name in CALLS
    }


BENCHMARK = Benchmark("us", [through_the_proxy, through_pyzmq], ratios)
