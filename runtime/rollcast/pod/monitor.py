"""The parent of a component's process in a pod. It outlives the component, even one that crashes.

It copies the component's output to the run folder, and tells Redis if learner 0 has succeeded, since the pod may be
gone by the time that an operator looks.
"""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rollcast.lifecycle import variables
from rollcast.lifecycle.exit_codes import STOP_SIGNALS
from rollcast.lifecycle.reports import Report, decode_report, encode_report, success_key

if TYPE_CHECKING:
    from rollcast.messaging.registry.redis import RedisRegistry

_AWAITED_SIGNALS = (*STOP_SIGNALS, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCHLD)
_READ_BYTES = 2**14
# A process that the component left behind may hold the pipe open.
_LAST_OUTPUT_SECONDS = 1
_SUCCESS_ATTEMPTS = 3


def fork_monitor() -> None:
    """Forks, and returns in the child, which goes on as the component. The parent exits when and as the child does."""
    log_bytes = int(os.environ.pop(variables.LOG_BYTES, 0))
    reading, writing = os.pipe()
    # They stay blocked in the parent and its threads. A handler could miss one that came just before a wait began.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED_SIGNALS)
    if child := os.fork():
        os.close(writing)
        os._exit(_monitor(child, reading, log_bytes))
    for stream in (1, 2) if log_bytes else ():
        os.dup2(writing, stream)
    os.close(reading)
    os.close(writing)
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _monitor(child: int, output: int, log_bytes: int) -> int:
    # These come after the fork, so that the component starts meanwhile.
    from rollcast.messaging.registry.redis import RedisRegistry
    from rollcast.pod.log_transport import LogTransport

    redis = RedisRegistry(os.environ[variables.REGISTRY])
    transport = LogTransport(redis, log_bytes)
    if log_bytes:
        transport.start()
    copier = threading.Thread(target=_copy_output, args=(output, transport.add), daemon=True)
    copier.start()

    received: set[int] = set()
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if (number := signal.sigwait(_AWAITED_SIGNALS)) != signal.SIGCHLD:
            received.add(number)
            os.kill(child, number)
    code = os.waitstatus_to_exitcode(ended[1])
    # A program that exits with 0 because it was told to stop has not finished its work.
    if code == 0 and received.isdisjoint(STOP_SIGNALS) and os.environ[variables.COMPONENT_NAME].endswith("-learner-0"):
        _record_success(redis)
    copier.join(_LAST_OUTPUT_SECONDS)
    transport.close()
    return code if code >= 0 else 128 - code


def _copy_output(output: int, keep: Callable[[bytes], None]) -> None:
    while data := os.read(output, _READ_BYTES):
        keep(data)
        with suppress(OSError):
            while data:
                data = data[os.write(1, data) :]


def _record_success(redis: "RedisRegistry") -> None:
    from rollcast.messaging.registry import RegistryError

    report, incarnation = None, int(os.environ[variables.INCARNATION])
    with suppress(OSError, KeyError):
        report = decode_report(Path(os.environ[variables.TERMINATION_LOG]).read_bytes())
    note = encode_report(report if report and report.incarnation == incarnation else Report(incarnation=incarnation))
    for _ in range(_SUCCESS_ATTEMPTS):
        with suppress(RegistryError):
            redis.write_note(success_key(os.environ[variables.GROUP]), note)
            return
