"""The loop: commits, signals, slow handlers and lanes."""

import signal
import threading
import time
from datetime import timedelta

import pytest
from confluent_kafka import Producer

import tarry
from rig import PATIENCE, Raw, committed, create_topic, eventually, left, running, send
from tarry.testing import DevServer

# A handler is leased within a second, and loses its partitions after three.
IMPATIENT = {"max.poll.interval.ms": 3000, "session.timeout.ms": 3000, "heartbeat.interval.ms": 200}
UNSAFE = {
    "enable.auto.commit": True,
    "enable.auto.offset.store": True,
    "auto.commit.interval.ms": 10,
    "isolation.level": "read_uncommitted",
    "acks": 0,
    "transactional.id": "theirs",
}


@pytest.mark.parametrize(("queue", "error"), [("interrupted", KeyboardInterrupt), ("exit", SystemExit)])
def test_an_interrupted_message_spends_no_attempt(dev: DevServer, queue: str, error: type[BaseException]) -> None:
    def handler(message: Raw) -> None:
        raise tarry.Reject if message.value == b"a" else error

    send(dev, queue, "a", "b", "c")
    with pytest.raises(error):
        tarry.Consumer({**dev.kafka, **UNSAFE}, queue, handler).run()
    assert left(dev, queue) == [(b"b", 1), (b"c", 1)]
    assert [dead.value for dead in dev.read(f"{queue}.dlq")] == [b"a"]


@pytest.mark.parametrize("queue", ["slow-exit", "gated-slow-exit"])
def test_nor_does_one_that_was_leased(dev: DevServer, queue: str) -> None:
    def handler(message: Raw) -> None:
        eventually(lambda: committed(dev, queue) > message.offset)
        raise SystemExit

    send(dev, queue, "a")
    with pytest.raises(SystemExit):
        tarry.Consumer({**dev.kafka, **IMPATIENT}, queue, handler).run()
    assert left(dev, queue) == [(b"a", 1)]
    assert after_any_lease(dev, queue) == []


def after_any_lease(dev: DevServer, queue: str) -> list[tuple[bytes | None, int]]:
    dev.advance(timedelta(minutes=5))
    dev.advance(timedelta(minutes=5))  # the backoff
    return left(dev, queue)


def test_sigterm_lets_the_handler_finish(dev: DevServer) -> None:
    send(dev, "signal", "a", "b")
    tarry.Consumer(dev.kafka, "signal", lambda _: signal.raise_signal(signal.SIGTERM)).run()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert left(dev, "signal") == [(b"b", 1)]


@pytest.mark.parametrize("queue", ["overrun", "gated-overrun"])
def test_a_handler_that_loses_its_partition_is_not_repeated(dev: DevServer, queue: str) -> None:
    seen, started, taken_over = [], threading.Event(), threading.Event()

    def slow(message: Raw) -> None:
        seen.append(message.value)
        started.set()
        taken_over.wait(PATIENCE)

    def quick(message: Raw) -> None:
        seen.append(message.value)
        taken_over.set()

    send(dev, queue, "slow")
    first = tarry.Consumer({**dev.kafka, **IMPATIENT}, queue, slow)
    with running(first):
        assert started.wait(PATIENCE)
        first.stop()
        tarry.Sender(dev.kafka).send("next", target=queue)
        with running(tarry.Consumer({**dev.kafka, **IMPATIENT}, queue, quick)):
            assert taken_over.wait(PATIENCE)
    assert seen == [b"slow", b"next"]
    assert after_any_lease(dev, queue) == []


def test_nothing_is_committed_past_a_refused_answer(
    dev: DevServer, caplog: pytest.LogCaptureFixture, monkeypatch: pytest.MonkeyPatch
) -> None:
    def handler(message: Raw) -> None:
        if message.value == b"b":
            raise ValueError

    monkeypatch.setattr("tarry._consumer.STOP_SECONDS", 0.5)
    for topic in ("shut.inbox", "shut.dlq"):
        create_topic(dev, topic, 10)
    send(dev, "refused", "a", "b", "c")
    with running(
        tarry.Consumer({**dev.kafka, **UNSAFE}, "refused", handler, deployment="shut", dead_letter="shut.dlq")
    ):
        eventually(lambda: "nothing is committed past it" in caplog.text)
    assert left(dev, "refused") == [(b"b", 1), (b"c", 1)]


def test_an_aborted_record_is_not_handled_whatever_the_settings(dev: DevServer) -> None:
    producer = Producer({**dev.kafka, "transactional.id": "application"})
    producer.init_transactions()
    for value, end in (("aborted", producer.abort_transaction), ("committed", producer.commit_transaction)):
        producer.begin_transaction()
        tarry.Sender(producer, source="foreign").send(value)
        end()
    seen: list[Raw] = []
    with running(tarry.Consumer({**dev.kafka, **UNSAFE}, "foreign", seen.append)):
        eventually(lambda: seen)
    assert [message.value for message in seen] == [b"committed"]


def test_another_group_is_refused() -> None:
    with pytest.raises(ValueError, match="follows queue 'billing' in group 'billing'"):
        tarry.Consumer({"group.id": "shop"}, "billing", print)


@pytest.mark.parametrize(("queue", "weights", "high_of_20"), [("lanes", (0, 0), 20), ("weights", (3, 1), 15)])
def test_an_urgent_lane_passes_a_backlog(
    dev: DevServer, monkeypatch: pytest.MonkeyPatch, queue: str, weights: tuple[int, int], high_of_20: int
) -> None:
    monkeypatch.setattr("tarry._reader._LANE_BYTES", 200_000)  # so the backlog's lane is paused and resumed
    seen: dict[str, list[int]] = {"high": [], "low": []}
    order: list[str] = []

    def fill(lane: str, count: int) -> None:
        with tarry.Sender({**dev.kafka, "linger.ms": 5000}, source=f"{queue}.{lane}").batch() as batch:
            for n in range(count):
                batch.send(str(n))

    def handler(message: tarry.Message[int]) -> None:
        if not order:
            fill("high", 40)
        lane = message.topic.removeprefix(f"{queue}.")
        seen[lane].append(message.value)
        order.append(lane)
        if not seen["high"]:
            time.sleep(0.1)  # the backlog would last for most of a minute

    fill("low", 500)
    lanes = [tarry.Lane("low", weight=weights[1]), tarry.Lane("high", min_priority=5, weight=weights[0])]
    with running(tarry.Consumer(dev.kafka, queue, handler, deserialize=int, lanes=lanes)):
        eventually(lambda: len(order) >= 540)
    assert seen == {"high": list(range(40)), "low": list(range(500))}
    assert order.index("high") < 400
    assert order[order.index("high") :][:20].count("high") == high_of_20
