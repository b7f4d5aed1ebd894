"""Sending, cancelling, rescheduling and firing."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Literal
from uuid import UUID
from zoneinfo import ZoneInfo

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Producer

from ._headers import fold
from ._settings import Settings, for_sending
from ._times import duration_text, time_text

Data = str | bytes | None
Id = str | bytes | int | UUID

_MAX_ID_BYTES = 256
_TIMES = ("tarry-delay", "tarry-at", "tarry-cron", "tarry-delay-level", "x-delay")
# The headers of the caller's own that an argument would contradict, and so replaces.
_RIVALS = {
    "tarry-delay": (*_TIMES, "tarry-catch-up"),
    "tarry-at": (*_TIMES, "tarry-catch-up"),
    "tarry-cron": _TIMES,
    "tarry-target": ("tarry-exchange",),
    "tarry-exchange": ("tarry-target",),
}


class Sender:
    """Writes to one of Tarry's sources, by default the inbox. Threads may share it.

    Each method returns once Kafka has the record, and raises KafkaException otherwise, so there is nothing to flush.

    `kafka` is the application's own Producer, whose transaction the records then join, or the settings for a new one.
    """

    def __init__(self, kafka: Producer | Settings, *, source: str | None = None, deployment: str = "tarry") -> None:
        if not isinstance(kafka, Producer | Mapping):
            raise TypeError(f"kafka must be a confluent_kafka.Producer or its settings, not {type(kafka).__name__}")
        self._producer = Producer(for_sending(kafka)) if isinstance(kafka, Mapping) else kafka
        self._source = f"{deployment}.inbox" if source is None else source
        self._batch: _Reports | None = None

    def send(
        self,
        value: Data,
        *,
        key: Data = None,
        headers: Mapping[str, Data] | Iterable[tuple[str, Data]] | None = None,
        delay: timedelta | None = None,
        at: datetime | None = None,
        cron: str | None = None,
        catch_up: Literal["once", "skip", "all"] | None = None,
        window: str | None = None,
        tz: str | ZoneInfo | None = None,
        target: str | None = None,
        exchange: str | None = None,
        routing_key: str | None = None,
        priority: int | None = None,
        ttl: timedelta | None = None,
        id: Id | None = None,
        dedupe_id: Id | None = None,
        reply_to: str | None = None,
    ) -> None:
        """Have Tarry release a message after `delay`, `at` a time or by `cron`; with none, as the source says.

        Each argument from `delay` on sets the `tarry-*` header of its name.
        """
        if target is not None and exchange is not None:
            raise ValueError("give a target or an exchange, not both")
        if priority is not None and not (isinstance(priority, int) and 0 <= priority <= 255):
            raise ValueError(f"priority must be a whole number from 0 to 255, not {priority!r}")
        if catch_up not in (None, "once", "skip", "all"):
            raise ValueError(f'catch_up must be "once", "skip" or "all", not {catch_up!r}')
        options = {
            **_when(delay, at, cron, tz),
            "tarry-catch-up": catch_up,
            "tarry-window": window,
            "tarry-target": target,
            "tarry-exchange": exchange,
            "tarry-routing-key": routing_key,
            "tarry-priority": None if priority is None else f"{priority:d}",
            "tarry-ttl": None if ttl is None else duration_text("ttl", ttl),
            "tarry-id": None if id is None else _id("id", id),
            "tarry-dedupe-id": None if dedupe_id is None else _id("dedupe_id", dedupe_id),
            "tarry-reply-to": reply_to,
        }
        self._write(key, value, headers.items() if isinstance(headers, Mapping) else headers or (), options)

    def cancel(self, id: Id, *, remember: timedelta | None = None, reply_to: str | None = None) -> None:
        """Drop the pending message with this id and, for as long as `remember` says, those that come later."""
        length = None if remember is None else duration_text("remember", remember)
        self._operate("cancel", id, {"tarry-remember": length, "tarry-reply-to": reply_to})

    def reschedule(
        self,
        id: Id,
        *,
        delay: timedelta | None = None,
        at: datetime | None = None,
        cron: str | None = None,
        tz: str | ZoneInfo | None = None,
        reply_to: str | None = None,
    ) -> None:
        """Give the pending message with this id a new time."""
        if delay is None and at is None and cron is None:
            raise ValueError("give the new time as delay, at or cron")
        self._operate("reschedule", id, {**_when(delay, at, cron, tz), "tarry-reply-to": reply_to})

    def fire(self, id: Id, *, reply_to: str | None = None) -> None:
        """Make the pending message with this id due now."""
        self._operate("fire", id, {"tarry-reply-to": reply_to})

    @contextmanager
    def batch(self) -> Iterator["Sender"]:
        """Give a Sender that waits for Kafka only once, at the end of the block, and raises there.

        A batch is no transaction: some records may be written and others not.
        """
        batch = copy.copy(self)
        reports = batch._batch = _Reports(self._producer, self._source)
        try:
            yield batch
        finally:
            batch._batch = None
            reports.wait()

    def _operate(self, op: str, id: Id, options: Mapping[str, Data]) -> None:
        name = _id("id", id)
        # A compacted source would take a null value for a deletion.
        self._write(name, b"", (), {"tarry-op": op, "tarry-id": name, **options})

    def _write(self, key: Data, value: Data, own: Iterable[tuple[str, Data]], options: Mapping[str, Data]) -> None:
        given = {name: text for name, text in options.items() if text is not None}
        replaced = {rival for name in given for rival in (name, *_RIVALS.get(name, ()))}
        headers = [*((name, text) for name, text in own if fold(name) not in replaced), *given.items()]
        reports = self._batch or _Reports(self._producer, self._source)
        reports.produce(
            _encode("key", key), _encode("value", value), [(name, _encode(name, text)) for name, text in headers]
        )
        if reports is not self._batch:
            reports.wait()


class _Reports:
    """What Kafka says about some records. Any thread that polls the producer may bring the reports."""

    def __init__(self, producer: Producer, topic: str) -> None:
        self._producer = producer
        self._topic = topic
        self._awaited: set[object] = set()
        self._error: KafkaError | None = None

    def produce(self, key: Data, value: Data, headers: list[tuple[str, Data]]) -> None:
        token = object()

        def report(error: KafkaError | None, _: confluent_kafka.Message) -> None:
            if self._error is None:
                self._error = error
            self._awaited.discard(token)

        self._awaited.add(token)
        while True:
            was_empty = len(self._producer) == 0
            try:
                return self._producer.produce(self._topic, key=key, value=value, headers=headers, on_delivery=report)
            except BaseException as error:
                if was_empty or not isinstance(error, BufferError):
                    self._awaited.discard(token)
                    raise
            self._producer.poll(0.05)

    def wait(self) -> None:
        # Short flushes end the producer's linger without waiting for other threads' records.
        # An empty queue ends the wait too, since delivery.report.only.error withholds the good reports.
        while self._awaited and self._producer.flush(0.005):
            pass
        if self._error is not None:
            raise KafkaException(self._explained(self._error))

    def _explained(self, error: KafkaError) -> KafkaError:
        """librdkafka reports both a missing topic and an unreachable cluster as a bare timeout."""
        if error.code() not in (KafkaError._MSG_TIMED_OUT, KafkaError.UNKNOWN_TOPIC_OR_PART):
            return error
        reason = (
            f"writing to {self._topic}: {error.str()}; check that Kafka can be reached and has this topic, "
            "whose name comes from deployment= or source="
        )
        return KafkaError(error.code(), reason, error.fatal(), error.retriable(), error.txn_requires_abort())


def _when(delay: timedelta | None, at: datetime | None, cron: str | None, tz: str | ZoneInfo | None) -> dict[str, Data]:
    if sum(way is not None for way in (delay, at, cron)) > 1:
        raise ValueError("give only one of delay, at and cron")
    if cron is not None and not cron.strip():
        raise ValueError("cron is empty")
    return {
        "tarry-delay": None if delay is None else duration_text("delay", delay),
        "tarry-at": None if at is None else time_text("at", at),
        "tarry-cron": cron,
        "tarry-tz": None if tz is None else str(tz),
    }


def _id(name: str, id: Id) -> bytes:
    if not isinstance(id, Id):
        raise TypeError(f"{name} must be a str, bytes, int or UUID, not {type(id).__name__}")
    encoded = id if isinstance(id, bytes) else (id if isinstance(id, str) else str(id)).encode()
    if not 0 < len(encoded.strip()) <= _MAX_ID_BYTES:
        raise ValueError(f"{name} must have 1 to {_MAX_ID_BYTES} bytes, not {len(encoded.strip())}")
    return encoded


def _encode(name: str, data: Data) -> bytes | None:
    if not isinstance(data, Data):
        raise TypeError(f"{name} must be a str, bytes or None, not {type(data).__name__}")
    # confluent-kafka would end a header's text at a NUL.
    return data.encode() if isinstance(data, str) else data
