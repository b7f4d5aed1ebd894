import os
import random
import socket
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer

import tarry
from rig import create_topic
from tarry.testing import DevServer

MINUTE = timedelta(minutes=1)
MILLISECOND = timedelta(milliseconds=1)


def test_times_round_up_by_less_than_a_millisecond(dev: DevServer) -> None:
    rng, asked = random.Random(1), []
    with tarry.Sender(dev.kafka, source="rounded").batch() as batch:
        for _ in range(200):
            delay = timedelta(microseconds=rng.randrange(10 ** rng.randrange(1, 16)))
            zone = rng.choice([timezone.utc, timezone(timedelta(hours=5.5)), ZoneInfo("Europe/Paris")])
            at = (datetime(2031, 10, 26, 1, 30, tzinfo=timezone.utc) + delay).astimezone(zone)
            batch.send(None, key="k", at=at, ttl=delay)
            asked.append((at, delay))
    for (at, delay), message in zip(asked, dev.read("rounded"), strict=True):
        written = datetime.strptime(message.header("tarry-at") or "", "%Y-%m-%dT%H:%M:%S.%f%z")
        assert timedelta(0) <= written - at < MILLISECOND
        assert timedelta(0) <= int(message.header("tarry-ttl") or "") * MILLISECOND - delay < MILLISECOND


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s: s.send("", delay=30), "delay must be a timedelta"),
        (lambda s: s.send("", delay=0), "delay must be a timedelta"),
        (lambda s: s.send("", at=datetime(2031, 1, 1)), "at has no zone"),
        (lambda s: s.send("", at=date(2031, 1, 1)), "at must be a datetime"),
        (lambda s: s.send("", delay=MINUTE, cron="@daily"), "only one of"),
        (lambda s: s.send("", cron=" "), "cron is empty"),
        (lambda s: s.send("", target="a", exchange="b"), "not both"),
        (lambda s: s.send("", priority=256), "0 to 255"),
        (lambda s: s.send("", catch_up="never"), "catch_up must be"),
        (lambda s: s.send({"order": 1}), "value must be a str, bytes or None, not dict"),
        (lambda s: s.send("", headers={"n": 1}), "n must be a str"),
        (lambda s: s.send("", id=" "), "id must have 1 to 256 bytes"),
        (lambda s: s.fire("é" * 129), "not 258"),
        (lambda s: s.cancel(None), "id must be a str"),
        (lambda s: s.reschedule("a"), "give the new time"),
        (lambda _: tarry.RetryAfter(5), "delay must be a timedelta"),  # type: ignore[arg-type]
        (lambda _: tarry.Sender("localhost:9092"), "Producer or its settings"),  # type: ignore[arg-type]
        (lambda _: tarry.Consumer("localhost:9092", "a", print), "must be settings"),  # type: ignore[call-overload]
        (lambda _: tarry.Consumer({}, ["a"], print), "name of one of"),  # type: ignore[call-overload]
    ],
)
def test_what_is_ambiguous_or_invalid_is_refused(dev: DevServer, call: Callable[[Any], None], cause: str) -> None:
    with pytest.raises((TypeError, ValueError), match=cause):
        call(tarry.Sender(dev.kafka))


def test_ids_and_text_arrive_whole(dev: DevServer) -> None:
    sender = tarry.Sender(dev.kafka, source="whole")
    sender.send("", key="k", id=0, dedupe_id=UUID(int=1), headers={"note": "a\0b"})
    (message,) = dev.read("whole")
    assert message.headers == (("note", b"a\0b"), ("tarry-id", b"0"), ("tarry-dedupe-id", str(UUID(int=1)).encode()))


@pytest.mark.parametrize("own", [{"acks": 0}, {"delivery.report.only.error": True}])
def test_a_refusal_is_raised_without_a_flush(dev: DevServer, own: dict[str, Any]) -> None:
    topic = f"small-{next(iter(own))}"
    create_topic(dev, topic, 1000)
    sender = tarry.Sender({**dev.kafka, **own}, source=topic)
    sender.send("fits")
    with pytest.raises(KafkaException) as refusal:
        sender.send(os.urandom(2000))
    assert refusal.value.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE
    with pytest.raises(KafkaException), sender.batch() as batch:
        batch.send(os.urandom(2000))
    with pytest.raises(KafkaException):
        batch.send(os.urandom(2000))  # after its block
    assert [message.value for message in dev.read(topic)] == [b"fits"]


def test_a_timeout_names_the_topic() -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = {"bootstrap.servers": f"127.0.0.1:{silent.getsockname()[1]}", "message.timeout.ms": 50}
        with pytest.raises(KafkaException, match=r"writing to shop\.inbox") as timeout:
            tarry.Sender(settings, deployment="shop").send("a")
    assert timeout.value.args[0].code() == KafkaError._MSG_TIMED_OUT


def test_an_exit_from_a_batch_waits_too(dev: DevServer) -> None:
    producer = Producer({**dev.kafka, "linger.ms": 20_000})
    with pytest.raises(SystemExit), tarry.Sender(producer, source="exited").batch() as batch:
        batch.send("sent")
        raise SystemExit
    assert [message.value for message in dev.read("exited")] == [b"sent"]


def test_a_batch_waits_for_room_in_the_producer(dev: DevServer) -> None:
    producer = Producer({**dev.kafka, "queue.buffering.max.messages": 3, "queue.buffering.max.kbytes": 1})
    with tarry.Sender(producer, source="roomy").batch() as batch:
        for n in range(20):
            batch.send(str(n), key="k")
        with pytest.raises(BufferError):
            batch.send(bytes(2000))
    assert [int(message.value or b"") for message in dev.read("roomy")] == list(range(20))
