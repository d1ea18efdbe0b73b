"""What the learner and the supervisor tell each other. Both rewrite their note often, so Redis may forget it."""

from typing import Annotated

import msgspec

MAX_REPORT_BYTES = 4096
"""A report also travels as a pod's termination message, which holds this much."""

_Counter = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Figure = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]


class Report(msgspec.Struct, rename="camel", kw_only=True):
    """A built-in component's account of itself: the learner's progress, or anybody's last words."""

    incarnation: _Counter
    started: bool = False
    """The learner has met its minimal peers."""
    steps: _Counter | None = None
    """None until the learner knows where it resumes."""
    updates: _Counter = 0
    steps_per_second: _Figure = 0.0
    mean_return: _Figure | None = None
    eval_return: _Figure | None = None
    not_reproducible: str | None = None
    """The reason, once the promise cannot be kept."""
    note: str = ""
    """What a person watching should know, such as that the learner waits for actors."""
    warnings: list[str] = []
    error: str = ""


class ExitRecord(msgspec.Struct, rename="camel", kw_only=True):
    """The supervisor's word on how a component last ended."""

    incarnation: int
    final: bool
    """It will not be started again."""
    actor_index: int | None = None
    """Set for an actor, so that a learner can tell whether it is one of those that it waits for."""
    own_fault: bool = False
    cause: str = ""


def report_key(group: str) -> str:
    return f"{group}/report"


def exit_records_key(group: str) -> str:
    return f"{group}/endings"


def encode_report(report: Report) -> bytes:
    """At most MAX_REPORT_BYTES: long texts lose their middle."""
    room = MAX_REPORT_BYTES
    while len(data := msgspec.json.encode(_shortened(report, room))) > MAX_REPORT_BYTES:
        room = room * 3 // 4
    return data


def decode_report(data: bytes | str | None) -> Report | None:
    """None unless `data` is a report: a user's program can write anything where reports go."""
    if not data or len(data) > MAX_REPORT_BYTES:
        return None
    try:
        return msgspec.json.decode(data, type=Report)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def encode_exit_records(exit_records: dict[str, ExitRecord]) -> bytes:
    return msgspec.json.encode(exit_records)


def decode_exit_records(data: bytes | None) -> dict[str, ExitRecord]:
    try:
        return msgspec.json.decode(data or b"{}", type=dict[str, ExitRecord])
    except (ValueError, RecursionError, msgspec.DecodeError):
        return {}


def shorten(text: str, room: int) -> str:
    """`text` in about `room` characters. A cause comes first and a traceback's point last, so the middle goes."""
    text = text.encode(errors="replace").decode()
    return text if len(text) <= room else f"{text[: room // 4]} ... {text[-(room * 3 // 4) - 1 :]}"


def _shortened(report: Report, room: int) -> Report:
    return msgspec.structs.replace(
        report,
        error=shorten(report.error, room),
        note=shorten(report.note, room),
        not_reproducible=report.not_reproducible and shorten(report.not_reproducible, room),
        warnings=[shorten(warning, room // 2) for warning in report.warnings[-4:]],
    )
