"""What a handler is given, and what it can raise."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

from ._headers import Header, fold, whole
from ._times import duration_text

Value_co = TypeVar("Value_co", covariant=True)


@dataclass(frozen=True)
class Message(Generic[Value_co]):
    """One delivery. Nothing that a handler does to it changes the retry."""

    key: bytes | None
    value: Value_co
    headers: tuple[Header, ...]
    topic: str
    partition: int
    offset: int

    def header(self, name: str) -> str | None:
        """The text of the last header with this name, in any letter case."""
        value = next((value for other, value in reversed(self.headers) if fold(other) == fold(name)), None)
        return None if value is None else value.decode(errors="replace")

    @property
    def attempt(self) -> int:
        """Counts the deliveries, from 1."""
        return whole((self.header("tarry-attempt") or "").strip().encode()) or 1

    @property
    def origin(self) -> str:
        """The topic/partition/offset that brought the message. It is the same on each attempt, so it shows repeats."""
        return (self.header("tarry-origin") or "").strip() or f"{self.topic}/{self.partition}/{self.offset}"

    @property
    def id(self) -> str | None:
        """The id that it was sent with."""
        return self.header("tarry-origin-id")


class Reject(Exception):
    """No retry will help: the message becomes a dead letter."""


class RetryAfter(Exception):
    """The next attempt comes after `delay`, in place of the queue's backoff."""

    def __init__(self, delay: timedelta, reason: str = "") -> None:
        duration_text("delay", delay)
        super().__init__(delay, reason)
        self.delay = delay
        self.reason = reason

    def __str__(self) -> str:
        return str(self.reason)
