"""Membership of the queue's group, and the choice of the next record."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from ._delivery import Delivery
from ._queue import Queue
from ._settings import Settings, for_reading

log = logging.getLogger("tarry")

# A lane is fetched until it holds this much, and again from half of it.
_LANE_BYTES = 8 << 20
_RECORD_OVERHEAD = 1024
# librdkafka goes on after the records that it cannot read, and a later commit would lose them.
_UNREADABLE = (KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG, KafkaError._NOT_IMPLEMENTED)
_CAUSES = {
    KafkaError.INCONSISTENT_GROUP_PROTOCOL: "; the queue has a share group, which this consumer cannot join, "
    "or its group's members use another partition.assignment.strategy",
    KafkaError.UNKNOWN_TOPIC_OR_PART: "; Tarry creates the topic once the queue is declared",
}


@dataclass
class _Lane:
    weight: int  # 0 in every lane, or in none
    credit: int = 0
    size: int = 0
    records: deque[confluent_kafka.Message] = field(default_factory=deque)
    paused: set[TopicPartition] = field(default_factory=set)


class Reader:
    def __init__(self, settings: Settings, queue: Queue) -> None:
        self._queue = queue
        self._kafka = confluent_kafka.Consumer(for_reading(settings, queue.group))
        self._closing = False
        weighted = any(lane.weight for lane in queue.lanes)
        self._lanes = {
            topic: _Lane(max(lane.weight, 1) if weighted else 0)
            for topic, lane in zip(queue.topics, queue.lanes, strict=False)
        }

    def join(self, before_revoke: Callable[[], object]) -> None:
        def on_revoke(_: confluent_kafka.Consumer, partitions: list[TopicPartition]) -> None:
            if not self._closing:
                self._forget(partitions)
                before_revoke()

        def on_lost(_: confluent_kafka.Consumer, partitions: list[TopicPartition]) -> None:
            if not self._closing:
                self._forget(partitions)

        self._kafka.subscribe(self._queue.topics, on_revoke=on_revoke, on_lost=on_lost)

    def next(self, timeout: float) -> confluent_kafka.Message | None:
        if not self._lanes:
            return self._poll(timeout)
        # librdkafka has one line for all topics, in which an urgent record would wait behind the others' backlog.
        if any(lane.records for lane in self._lanes.values()):
            timeout = 0
        while (record := self._poll(timeout)) is not None:
            self._keep(record)
            timeout = 0
        return self._choose()

    def store(self, delivery: Delivery) -> None:
        """Let the next commit pass the delivery, unless its partition has moved."""
        try:
            self._kafka.store_offsets(delivery.record)
        except KafkaException as error:
            if error.args[0].code() not in (KafkaError._STATE, KafkaError._UNKNOWN_PARTITION):
                raise

    def commit(self) -> None:
        """The background commits pause once a rebalance has begun. This does not."""
        self._kafka.commit(asynchronous=True)

    def close(self) -> None:
        self._closing = True
        self._kafka.close()

    def _poll(self, timeout: float) -> confluent_kafka.Message | None:
        while (record := self._kafka.poll(timeout)) is not None and (error := record.error()) is not None:
            if error.fatal() or error.code() in (KafkaError._FATAL, *_UNREADABLE):
                raise KafkaException(error)
            log.warning("reading queue %s: %s%s", self._queue.name, error.str(), _CAUSES.get(error.code(), ""))
            timeout = 0
        return record

    def _keep(self, record: confluent_kafka.Message) -> None:
        partition = _partition(record)
        lane = self._lanes[partition.topic]
        lane.records.append(record)
        lane.size += _size(record)
        if lane.size >= _LANE_BYTES:
            self._kafka.pause([partition])
            lane.paused.add(partition)

    def _choose(self) -> confluent_kafka.Message | None:
        """The highest lane that has records, or by smooth weighted round robin."""
        ready = [lane for lane in self._lanes.values() if lane.records]
        if not ready:
            return None
        for lane in ready:
            lane.credit += lane.weight
        best = max(ready, key=lambda lane: lane.credit)
        best.credit -= sum(lane.weight for lane in ready)
        record = best.records.popleft()
        best.size -= _size(record)
        if best.size < _LANE_BYTES // 2:
            self._resume(best)
        return record

    def _forget(self, partitions: list[TopicPartition]) -> None:
        gone = set(partitions)
        for lane in self._lanes.values():
            lane.records = deque(record for record in lane.records if _partition(record) not in gone)
            lane.size = sum(map(_size, lane.records))
            self._resume(lane)  # a pause would outlast the assignment

    def _resume(self, lane: _Lane) -> None:
        if lane.paused:
            self._kafka.resume(list(lane.paused))
            lane.paused.clear()


def _partition(record: confluent_kafka.Message) -> TopicPartition:
    return TopicPartition(record.topic() or "", record.partition() or 0)


def _size(record: confluent_kafka.Message) -> int:
    return _RECORD_OVERHEAD + len(record) + len(record.key() or b"")
