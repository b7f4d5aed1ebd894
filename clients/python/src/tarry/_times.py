"""Durations and times as header values. They round up, so that no message is early."""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone

Clock = Callable[[], datetime]

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MILLISECOND = timedelta(milliseconds=1)


def duration_text(name: str, duration: timedelta) -> str:
    if not isinstance(duration, timedelta):
        raise TypeError(f"{name} must be a timedelta, such as timedelta(seconds=30), not {duration!r}")
    return str(max(_millis(duration), 0))


def time_text(name: str, time: datetime) -> str:
    if not isinstance(time, datetime):
        raise TypeError(f"{name} must be a datetime with a zone, not {time!r}")
    if time.utcoffset() is None:
        raise ValueError(f"{name} has no zone: give {time} a tzinfo, or use .astimezone() for this machine's")
    rounded = EPOCH + _millis(time - EPOCH) * MILLISECOND
    return rounded.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _millis(duration: timedelta) -> int:
    whole, rest = divmod(duration, MILLISECOND)
    return whole + 1 if rest else whole
