"""What becomes of a message. clients/cases.yaml has the cases that all clients share."""

import json
import os
import socket
import struct
import time
from collections.abc import Iterator
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

import pytest
from confluent_kafka import Producer

import tarry
from rig import Raw, create_topic, left, send
from tarry.testing import DevServer

HOUR = timedelta(hours=1)


def fail(_: Raw) -> None:
    raise ValueError("no stock")


def test_a_failure_is_retried_until_it_is_dead(dev: DevServer) -> None:
    consumer = tarry.Consumer({}, "retried", fail)
    send(dev, "retried", "a")
    for attempt in (1, 2, 3):
        (handled,) = dev.drain(consumer)
        assert (handled.message.attempt, repr(handled.error)) == (attempt, "ValueError('no stock')")
        assert dev.drain(consumer) == []
        dev.advance(HOUR)
    (dead,) = dev.read("retried.dlq")
    assert (dead.value, dead.origin, dead.header("Tarry-Death-Reason")) == (b"a", handled.message.origin, "attempts")


def test_a_gate_gets_its_acks(dev: DevServer) -> None:
    send(dev, "gated", "a", "b")
    assert [left(dev, "gated") for _ in range(3)] == [[(b"a", 1)], [(b"b", 1)], []]


def test_expiry_goes_by_the_test_clock(dev: DevServer) -> None:
    tarry.Sender(dev.kafka).send("a", target="expiring", ttl=HOUR)
    dev.advance(timedelta(0))
    dev.advance(2 * HOUR)
    assert left(dev, "expiring") == []
    assert [dead.header("tarry-death-reason") for dead in dev.read("expiring.dlq")] == ["expired"]


def test_what_cannot_be_deserialized_is_rejected(dev: DevServer) -> None:
    send(dev, "fatal", "{", "1")
    tarry.Sender(dev.kafka).send(None, key="k", target="fatal")
    handled = dev.drain(tarry.Consumer({}, "fatal", lambda _: None, deserialize=json.loads))
    assert [one.message.value for one in handled] == [1]
    dead = {letter.value: letter.header("tarry-error") or "" for letter in dev.read("fatal.dlq")}
    assert "JSONDecodeError" in dead[b"{"]
    assert "no value" in dead[None]


class Unprintable(Exception):
    def __str__(self) -> str:
        raise RuntimeError


def test_any_exception_has_a_text(dev: DevServer) -> None:
    caused = tarry.Reject()
    caused.__cause__ = KeyError("sku")
    errors = {
        "TimeoutError": TimeoutError(),
        "Unprintable": Unprintable(),
        "OSError: no file \\udcff": OSError("no file \udcff"),
        "KeyError: 'sku'": caused,
        "€" * 341: tarry.Reject("€" * 400),
    }

    def handler(message: Raw) -> None:
        raise errors[(message.value or b"").decode()]

    send(dev, "text", *errors)
    dev.drain(tarry.Consumer({}, "text", handler, deployment="texts"))
    answers = dev.read("texts.inbox")
    assert {answer.value: dict(answer.headers)["tarry-error"] for answer in answers} == {
        text.encode(): text.encode() for text in errors
    }


def test_work_that_has_not_run_is_not_acked(dev: DevServer) -> None:
    async def coroutine(_: Raw) -> None: ...

    def generator(_: Raw) -> Iterator[None]:
        yield

    for handler in (coroutine, generator):
        with pytest.raises(TypeError, match="plain function"):
            tarry.Consumer(dev.kafka, "async", handler)
    send(dev, "async", "a")
    hidden: list[Any] = [lambda m: coroutine(m), lambda m: generator(m), lambda _: Future()]
    for wrapper in hidden:
        with pytest.raises(TypeError, match="must finish its work"):
            dev.drain(tarry.Consumer({}, "async", wrapper))
    assert left(dev, "async") == [(b"a", 1)]


def test_a_queues_ttl_holds_for_what_is_produced_straight_to_it(dev: DevServer) -> None:
    dev.advance(5 * HOUR)
    producer = Producer(dev.kafka)
    for value, hours in ((b"stale", 2), (b"fresh", 0.5)):
        producer.produce("aging", value, timestamp=int((time.time() - hours * 3600) * 1000))
    producer.flush()
    consumer = tarry.Consumer({}, "aging", fail, ttl=HOUR)
    assert [one.message.value for one in dev.drain(consumer)] == [b"fresh"]
    dev.advance(HOUR * 0.6)  # its retry has kept the expiry
    assert dev.drain(consumer) == []
    dead = {letter.value: letter.header("tarry-death-reason") for letter in dev.read("aging.dlq")}
    assert dead == {b"stale": "expired", b"fresh": "expired"}


def test_only_the_message_that_is_too_large_becomes_a_dead_letter(dev: DevServer) -> None:
    create_topic(dev, "narrow.inbox", 5000)
    values = [os.urandom(3000), os.urandom(3000), os.urandom(9000), bytes(9000), b"small"]
    with tarry.Sender(dev.kafka, source="oversize").batch() as batch:
        for value in values:
            batch.send(value)
    dev.drain(tarry.Consumer({}, "oversize", fail, deployment="narrow"))
    (dead,) = dev.read("oversize.dlq")
    assert (dead.value, dead.header("tarry-death-reason")) == (values.pop(2), "undeliverable")
    assert {answer.value for answer in dev.read("narrow.inbox")} == set(values)
    assert left(dev, "oversize") == []


def test_a_header_name_that_is_not_utf8_loses_no_other_header(dev: DevServer) -> None:
    count = 50  # enough for the interpreter to specialise the calls
    produce_raw(dev, "names", count, [(b"a", b"1"), (b"\xff", b"2"), (b"\xfe", b"3"), (b"tarry-attempt", b"4")])
    expected = (("a", b"1"), ("\ufffd", b"2"), ("\ufffd", b"3"), ("tarry-attempt", b"4"))
    handled = dev.drain(tarry.Consumer({}, "names", fail, deployment="named"))
    assert [one.message.headers for one in handled] == [expected] * count
    assert [answer.headers[:4] for answer in dev.read("named.inbox")] == [expected] * count


def produce_raw(dev: DevServer, topic: str, count: int, headers: list[tuple[bytes, bytes]]) -> None:
    """Sends a Produce request of version 3, as no Python client writes such names. Each length is under 64."""

    def sized(data: bytes) -> bytes:
        return bytes([2 * len(data)]) + data

    tail = sized(b"") * 2 + bytes([2 * len(headers)]) + b"".join(sized(name) + sized(value) for name, value in headers)
    now = int(time.time() * 1000)
    batch = struct.pack(">hiqqqhii", 0, count - 1, now, now, -1, -1, -1, count)
    batch += b"".join(sized(bytes([0, 0, 2 * n]) + tail) for n in range(count))
    crc = 0xFFFFFFFF
    for byte in batch:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    batch = struct.pack(">qiibI", 0, len(batch) + 9, -1, 2, crc ^ 0xFFFFFFFF) + batch
    request = struct.pack(">hhihhhiih", 0, 3, 1, 0, -1, -1, 30_000, 1, len(topic)) + topic.encode()
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = dev.broker.rsplit(":", 1)
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        assert connection.recv(4)
