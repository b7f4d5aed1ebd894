"""A record that has been read, and the records that tell Tarry about it. Nothing here talks to Kafka."""

import re
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, TypeVar

import confluent_kafka

from ._headers import Header, by_name, fold, goes_back, headers_of, whole
from ._message import Message, Reject, RetryAfter
from ._queue import Queue
from ._times import EPOCH, MILLISECOND, Clock, duration_text

T = TypeVar("T")

_MAX_ERROR_BYTES = 1024
_MAX_KEY_BYTES = 1024  # of an answer that leaves its message out, so that any inbox takes it
_GATE_RECEIPT = re.compile(rb"gate:(\d{1,10})\.[0-9a-z]{1,13}\.[0-9a-z]{1,7}(?:\.([0-9a-z]{1,7}))?")


@dataclass(frozen=True)
class Answer:
    op: Literal["ack", "nack", "reject", "lease", "requeue"]
    reason: str = ""
    delay: timedelta | None = None
    error: Exception | None = field(default=None, compare=False)

    @staticmethod
    def to(error: Exception, *, fatal: bool = False) -> "Answer":
        if isinstance(error, RetryAfter):
            return Answer("nack", _describe(error), error.delay, error)
        return Answer("reject" if fatal or isinstance(error, Reject) else "nack", _describe(error), None, error)


ACK = Answer("ack")
EXPIRED = Answer("nack")  # with no reason, which would hide the last attempt's


@dataclass(frozen=True)
class Record:
    topic: str
    key: bytes | None
    value: bytes | None
    headers: list[Header]
    home: int | None = None  # modulo the inbox's partitions, the one from which Tarry need not move it


class Delivery:
    def __init__(self, queue: Queue, record: confluent_kafka.Message, clock: Clock) -> None:
        self.queue = queue
        self.record = record
        self.topic = record.topic() or ""
        self.partition = record.partition() or 0
        self.offset = record.offset() or 0
        self.may_be_leased = False  # Kafka may have a lease without our knowing
        self.leased = False
        self._headers = headers_of(record)
        self._named = by_name(self._headers)
        self._gate_home = self._read_gate()
        self._clock = clock
        self._own_expires_ms = whole(self._named.get("tarry-expires"))
        self._expires_ms = self._by_ttl() if self._own_expires_ms is None else self._own_expires_ms

    @property
    def place(self) -> str:
        return f"{self.topic}/{self.partition}/{self.offset}"

    @property
    def gated(self) -> bool:
        return self._gate_home is not None

    @property
    def for_another_queue(self) -> bool:
        named = self._named.get("tarry-queue")
        return (
            self.queue.shared and self.topic == self.queue.topic and bool(named) and named != self.queue.name.encode()
        )

    @property
    def expired(self) -> bool:
        return self._expires_ms is not None and self._now_ms() >= self._expires_ms

    def message(self, value: T) -> Message[T]:
        return Message(self.record.key(), value, self._headers, self.topic, self.partition, self.offset)

    def answer(self, answer: Answer) -> Record | None:
        """The record for the inbox, or None if the commit says all."""
        if answer.op == "ack" and not (self.gated or self.may_be_leased):
            return None
        key, value = self.record.key(), self.record.value()
        headers: list[Header]
        if self.gated or self.leased or answer.op == "ack":
            key, value, headers = key and key[:_MAX_KEY_BYTES], None, [("tarry-record", b"omitted")]
        else:
            headers = self._carried()
        receipt = self._named["tarry-gate"] if self.gated else self.place.encode()
        headers += _encoded({"tarry-op": answer.op, "tarry-queue": self.queue.name})
        headers.append(("tarry-receipt", receipt))
        if answer.reason:
            headers.append(("tarry-error", _clip(answer.reason)))
        if answer.delay is not None:
            headers += _encoded({"tarry-delay": duration_text("delay", answer.delay)})
        home = zlib.crc32(receipt) if self._gate_home is None else self._gate_home
        return Record(self.queue.inbox, key, value, headers, home)

    def copy(self) -> Record:
        """The same attempt again, on a topic that only this queue reads."""
        topic = self.queue.topics[-1] if self.queue.shared else self.topic
        headers = self._carried() + _encoded({"tarry-queue": self.queue.name})
        return Record(topic, self.record.key(), self.record.value(), headers)

    def dead_letter(self, topic: str, answer: Answer) -> Record:
        """What Tarry would make of an answer that is too large for the inbox, except that there is no retry."""
        if answer is EXPIRED:
            reason, error = "expired", "expired before a consumer took it"
        elif answer.op == "reject":
            reason, error = "rejected", answer.reason
        else:
            reason = "undeliverable"
            error = (
                f"it is too large for topic {self.queue.inbox}, so it cannot be retried; "
                f"raise that topic's max.message.bytes; before that, {answer.reason}"
            )
        outdated = ("tarry-death-", "tarry-error", "tarry-expires")
        headers = [header for header in self._carried() if not fold(header[0]).startswith(outdated)]
        headers.append(("tarry-error", _clip(error)))
        headers += _encoded(
            {
                "tarry-death-reason": reason,
                "tarry-death-count": (whole(self._named.get("tarry-death-count")) or 0) + 1,
                "tarry-death-queue": self.queue.name,
                "tarry-death-time": self._now_ms(),
            }
        )
        return Record(topic, self.record.key(), self.record.value(), headers)

    def _carried(self) -> list[Header]:
        """A record that was produced straight to the topic may have headers that Tarry refuses, and lack others."""
        own_priority = whole(self._named.get("tarry-priority"))
        if own_priority is not None and own_priority > 255:
            own_priority = None
        priority = self.queue.priority_for(self.topic, own_priority or 0)
        usable = {
            "tarry-priority": priority == own_priority,
            "tarry-expires": self._own_expires_ms is not None,
            "tarry-attempt": bool(whole(self._named.get("tarry-attempt"))),
            "tarry-origin": bool(self._named.get("tarry-origin")),
        }
        headers = [header for header in self._headers if goes_back(name := fold(header[0])) and usable.get(name, True)]
        if priority and not usable["tarry-priority"]:
            headers += _encoded({"tarry-priority": priority})
        if self._expires_ms is not None and not usable["tarry-expires"]:
            headers += _encoded({"tarry-expires": self._expires_ms})
        if not usable["tarry-origin"]:
            headers += _encoded({"tarry-origin": self.place})
        return headers

    def _now_ms(self) -> int:
        return (self._clock() - EPOCH) // MILLISECOND

    def _by_ttl(self) -> int | None:
        """For a record that was produced straight to the topic, whose timestamp is by the machine's clock."""
        if self.queue.ttl_ms is None or (stamp_ms := self.record.timestamp()[1]) <= 0:
            return None
        return stamp_ms + max(self._now_ms() - time.time_ns() // 1_000_000, 0) + self.queue.ttl_ms

    def _read_gate(self) -> int | None:
        """The gate's home. A receipt also names a queue and a topic, so it does not count on a copy elsewhere."""
        receipt = _GATE_RECEIPT.fullmatch(self._named.get("tarry-gate", b""))
        if receipt is None:
            return None
        here = _half_hash(self._named.get("tarry-queue", b"")) << 16 | _half_hash(self.topic.encode())
        return int(receipt[1]) if int(receipt[2] or b"0", 36) in (0, here) else None


def _half_hash(name: bytes) -> int:
    return max((zlib.crc32(name) ^ 0xFFFFFFFF) >> 16, 1)


def _encoded(headers: dict[str, str | int]) -> list[Header]:
    return [(name, str(value).encode()) for name, value in headers.items()]


def _describe(error: BaseException) -> str:
    text = _text(error)
    if isinstance(error, Reject | RetryAfter):
        if text or error.__cause__ is None:
            return text or type(error).__name__
        error = error.__cause__
        text = _text(error)
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _text(error: BaseException) -> str:
    with suppress(Exception):
        return str(error)
    return ""


def _clip(text: str) -> bytes:
    return text.encode(errors="backslashreplace")[:_MAX_ERROR_BYTES].decode(errors="ignore").encode()
