"""What a job's components and its supervisor tell each other through Redis.

The learner writes a `Report`, and the supervisor writes an `ExitRecord` for each component that has ended. Both write
theirs again every few seconds, so it does no harm if Redis restarts empty. An operator also supervises the pods of
earlier releases, so the Redis keys and the JSON keys here must not change.
"""

from typing import Annotated

import msgspec

MAX_REPORT_BYTES = 4096
"""The size limit of a pod's termination message, in which a component's last report travels."""
REPORT_SECONDS = 0.25
"""The time between two of the learner's reports."""
REDIS_REFUSALS = {
    "OOM": "it is full (OOM). Raise its maxmemory, or free some keys",
    "READONLY": "it is a read-only replica. Use the address of its primary",
    "MISCONF": "it cannot save to its disk (MISCONF), and is read-only until it can",
    "NOREPLICAS": "it has fewer replicas than its min-replicas-to-write, and is read-only until they are back",
}
"""What each error with which Redis refuses a write means."""
_MAX_WARNINGS, _WARNING_LENGTH = 32, 600

_Counter = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Metric = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Timing(msgspec.Struct, rename="camel", kw_only=True, frozen=True):
    """Where the time of a typical recent round went."""

    actors: _Counter
    """The number of actors throughout the measurement."""
    round_seconds: _Seconds
    waiting_seconds: _Seconds
    """The part of the round in which the learner waited for rollouts."""
    rollout_seconds: _Seconds
    """The time that an actor took for one rollout."""


class Report(msgspec.Struct, rename="camel", kw_only=True):
    """The learner's progress, or the termination message of any built-in component."""

    incarnation: _Counter
    """The incarnation that wrote this. A report from an earlier one is ignored."""
    started: bool = False
    """Whether at least `minimalPeers` actors have joined the learner."""
    steps: _Counter | None = None
    """The environment steps learned from, or None until the learner knows at which step it resumes."""
    updates: _Counter = 0
    steps_per_second: _Metric = 0.0
    mean_return: _Metric | None = None
    eval_return: _Metric | None = None
    metric: _Metric | None = None
    """The latest value of the job's `statusMetric`."""
    not_reproducible: str | None = None
    """Why the weights may differ from those of an undisturbed run, or None if they will not."""
    note: str = ""
    """A message for the job's status, such as that the learner is waiting for actors."""
    error: str = ""
    """It comes before the lists, so that it is still there if a kubelet cuts the report's end off."""
    warnings: list[str] = []
    announcements: list[str] = []
    """Lines for whoever runs the job that are not warnings, such as a description of the network."""
    timing: Timing | None = None
    """The latest measurement with the present number of actors, for `actor.autoscale`."""
    number: _Counter | None = None
    """It counts the reports that this process has sent, so that each differs from the last. Release 0.1.0 has none."""
    stalled_seconds: _Counter = 0
    """For how long the learner has made no progress."""
    stalled_at: str = ""
    """The line of code that a stalled learner is at."""


class ExitRecord(msgspec.Struct, rename="camel", kw_only=True):
    """How a component last ended, as its supervisor tells the other components."""

    incarnation: int
    """The incarnation that ended."""
    final: bool
    """Whether the component will not be started again."""
    actor_index: int | None = None
    """The index of an actor, so that a learner can tell whether it is waiting for this one. None for other roles."""
    own_fault: bool = False
    """Whether the component crashed by itself, as opposed to being disrupted or killed."""
    cause: str = ""
    """A description of the exit, for error messages."""


def report_key(group: str) -> str:
    """The Redis key of the learner's report."""
    return f"{group}/report"


def exit_records_key(group: str) -> str:
    """The Redis key of the exit records."""
    return f"{group}/endings"


def success_key(group: str) -> str:
    """The Redis key under which the pod of learner 0 leaves its last report, if the learner has succeeded."""
    return f"{group}/success"


def encode_report(report: Report, limit: int = MAX_REPORT_BYTES) -> bytes:
    """Encodes a report as JSON of at most `limit` bytes. It cuts long texts, and leaves out the oldest warnings."""
    length, warnings = limit, min(len(report.warnings), _MAX_WARNINGS)
    while len(data := msgspec.json.encode(_shortened(report, length, warnings))) > limit and length:
        if warnings and length <= limit // 2:
            warnings -= 1
        else:
            length = length * 3 // 4
    return data


def decode_report(data: bytes | str | None) -> Report | None:
    """Decodes a report. Returns None for anything else, since a user's program can write anything in its place."""
    if not data or len(data) > MAX_REPORT_BYTES:
        return None
    try:
        return msgspec.json.decode(data, type=Report)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def encode_exit_records(exit_records: dict[str, ExitRecord]) -> bytes:
    """Encodes the exit records, by component name, as JSON."""
    return msgspec.json.encode(exit_records)


def decode_exit_records(data: bytes | None) -> dict[str, ExitRecord]:
    """Decodes the exit records. Data that is missing or malformed gives none."""
    try:
        return msgspec.json.decode(data or b"{}", type=dict[str, ExitRecord])
    except (ValueError, RecursionError, msgspec.DecodeError):
        return {}


def shorten(text: str, length: int) -> str:
    """Cuts a text to about `length` characters. It keeps both ends: a cause comes first, and an exception last."""
    text = text.encode(errors="replace").decode()
    return text if len(text) <= length else f"{text[: length // 4]} ... {text[-(length * 3 // 4) - 1 :]}"


def _shortened(report: Report, length: int, warnings: int) -> Report:
    # A warning is always cut to the same length, because a supervisor recognizes those it has shown by their text.
    kept = [shorten(warning, _WARNING_LENGTH) for warning in report.warnings[len(report.warnings) - warnings :]]
    left_out = ["there are more warnings in the component's log"] if warnings < len(report.warnings) else []
    return msgspec.structs.replace(
        report,
        error=shorten(report.error, length),
        note=shorten(report.note, length),
        not_reproducible=report.not_reproducible and shorten(report.not_reproducible, length),
        warnings=left_out + kept,
        announcements=[shorten(line, min(length, _WARNING_LENGTH)) for line in report.announcements[-2:]],
        stalled_at=shorten(report.stalled_at, min(length, _WARNING_LENGTH)),
    )
