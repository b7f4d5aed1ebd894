"""Writing answers, and saying which records the group may commit past."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Producer

from ._delivery import Answer, Delivery, Record
from ._settings import Settings, for_answering

log = logging.getLogger("tarry")

GiveUp = Callable[[], bool]

_MAX_ENTRIES = 256
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)


def after(seconds: float) -> GiveUp:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() >= deadline


@dataclass
class _Write:
    record: Record
    written: bool = False
    error: KafkaError | None = None

    def report(self, error: KafkaError | None, _: confluent_kafka.Message) -> None:
        self.written, self.error = error is None, error


@dataclass
class _Entry:
    delivery: Delivery
    answer: Answer
    write: _Write | None


class Outbox:
    """Calls `passed` for each delivery, in order, once Kafka has its answer and all earlier ones.

    No entry is ever dropped, even when its partition has moved, so a later one cannot be committed past it.
    One thread may use it at a time.
    """

    def __init__(self, settings: Settings, passed: Callable[[Delivery], None]) -> None:
        self._producer = Producer(for_answering(settings))
        self._passed = passed
        self._entries: deque[_Entry] = deque()
        self._inbox_partitions: int | None = None

    def add(self, delivery: Delivery, answer: Answer) -> None:
        record = delivery.answer(answer)
        self._entries.append(_Entry(delivery, answer, None if record is None else self._start(record)))

    def serve(self) -> bool:
        """Take Kafka's reports without waiting. Return whether there is room for more; if not, flush."""
        self._producer.poll(0)
        while self._entries:
            write = self._entries[0].write
            if write is not None and not write.written:
                return write.error is None and len(self._entries) < _MAX_ENTRIES
            self._passed(self._entries.popleft().delivery)
        return True

    def flush(self, give_up: GiveUp) -> bool:
        """Keep trying until every answer is written, and return whether they are."""
        pause, logged = 0.25, None
        while self._wait(give_up):
            self.serve()
            if not self._entries:
                return True
            entry = self._entries[0]
            error = self._write_again(entry, give_up)
            if error is None:
                entry.write = None
                continue
            if error.code() != logged and not give_up():
                logged = error.code()
                log.error(
                    "cannot write the answer for %s to %s, so nothing is committed past it; trying again: %s",
                    *(entry.delivery.place, entry.delivery.queue.inbox, error.str()),
                )
            rested = after(pause)
            while not rested():
                if give_up():
                    return False
                time.sleep(0.05)
            pause = min(2 * pause, 2)
        self.serve()
        return not self._entries

    def write(self, record: Record, give_up: GiveUp) -> KafkaError | None:
        """Try once, and wait. After a flush the record is alone in its batch, so a refusal is about it."""
        write = self._start(record)
        self._wait(give_up)
        if write.written:
            return None
        return KafkaError(KafkaError._TIMED_OUT) if write.error is None else write.error

    def close(self) -> None:
        self._producer.purge()
        self._producer.close()

    def _write_again(self, entry: _Entry, give_up: GiveUp) -> KafkaError | None:
        assert entry.write is not None
        delivery, queue = entry.delivery, entry.delivery.queue
        error = self.write(entry.write.record, give_up)
        if error is not None and error.code() == KafkaError._UNKNOWN_PARTITION:
            self._inbox_partitions = None
        if error is None or error.code() not in _TOO_LARGE or delivery.gated or entry.answer.op == "ack":
            return error
        reasons = [error.str()]
        for topic in (queue.dead_letter, f"{queue.deployment}.dlq"):
            refusal = self.write(delivery.dead_letter(topic, entry.answer), give_up)
            if refusal is None:
                log.warning(
                    "%s is too large for %s, and is now a dead letter in %s", delivery.place, queue.inbox, topic
                )
                return None
            reasons.append(f"nor does {topic} take it: {refusal.str()}")
        return KafkaError(error.code(), "; ".join(reasons))

    def _start(self, record: Record) -> _Write:
        write = _Write(record)
        try:
            self._producer.produce(
                record.topic,
                key=record.key,
                value=record.value,
                headers=[*record.headers],
                partition=self._partition(record),
                on_delivery=write.report,
            )
        except BufferError:
            write.error = KafkaError(KafkaError._QUEUE_FULL)
        except KafkaException as refusal:
            write.error = refusal.args[0]
        return write

    def _partition(self, record: Record) -> int:
        if record.home is None:
            return -1
        if self._inbox_partitions is None:
            self._inbox_partitions = 0  # any partition is right, so one try is enough
            with suppress(KafkaException):
                described = self._producer.list_topics(record.topic, timeout=2).topics[record.topic]
                self._inbox_partitions = len(described.partitions)
        return record.home % self._inbox_partitions if self._inbox_partitions else -1

    def _wait(self, give_up: GiveUp) -> bool:
        while self._producer.flush(0.1):
            if give_up():
                return False
        return True
