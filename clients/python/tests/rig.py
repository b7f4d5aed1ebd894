"""What the tests share."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import confluent_kafka
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

import tarry
from tarry.testing import DevServer

PATIENCE = 60

Raw = tarry.Message[bytes | None]


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def running(consumer: tarry.Consumer) -> Iterator[None]:
    thread = threading.Thread(target=consumer.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        consumer.stop()
        thread.join(PATIENCE)
    assert not thread.is_alive()


def send(dev: DevServer, queue: str, *values: str) -> None:
    with tarry.Sender(dev.kafka).batch() as batch:
        for value in values:
            batch.send(value, key="k", target=queue)


def left(dev: DevServer, queue: str) -> list[tuple[bytes | None, int]]:
    """Handles what the queue has now, and gives each value with its attempt."""
    handled = dev.drain(tarry.Consumer({}, queue, lambda _: None))
    return [(one.message.value, one.message.attempt) for one in handled]


def committed(dev: DevServer, queue: str) -> int:
    with closing(confluent_kafka.Consumer({**dev.kafka, "group.id": queue})) as consumer:
        return max(consumer.committed([confluent_kafka.TopicPartition(queue, 0)], PATIENCE)[0].offset, 0)


def create_topic(dev: DevServer, name: str, max_bytes: int) -> None:
    admin = AdminClient(dev.kafka)
    admin.create_topics([NewTopic(name, 1, config={"max.message.bytes": str(max_bytes)})])[name].result()
