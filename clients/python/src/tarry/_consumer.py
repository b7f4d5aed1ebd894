"""The consumer loop."""

import inspect
import logging
import signal
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, timedelta, timezone
from types import AsyncGeneratorType, GeneratorType
from typing import Any, TypeVar, overload

from ._delivery import ACK, EXPIRED, Answer, Delivery
from ._leases import STOP_SECONDS, Leases
from ._message import Message, Reject
from ._outbox import Outbox, after
from ._queue import Lane, Queue
from ._reader import Reader
from ._settings import Settings
from ._times import Clock, duration_text

log = logging.getLogger("tarry")

T = TypeVar("T")


class Consumer:
    """Hands a queue's messages to `handler`, one at a time, on the thread that calls `run`.

    A return acks. An exception has the message retried, `RetryAfter` says when, and `Reject` makes it a dead letter,
    as does an error of `deserialize`. An offset is committed only once Kafka has the answer.

    `topic`, `group`, `lanes`, `ttl` and `dead_letter` (a topic) repeat the queue's declaration, if it has them.
    `clock` tells whether a message has expired.
    """

    @overload
    def __init__(
        self,
        kafka: Settings,
        queue: str,
        handler: Callable[[Message[bytes | None]], object],
        *,
        topic: str | None = None,
        group: str | None = None,
        lanes: Iterable[Lane] = (),
        ttl: timedelta | None = None,
        dead_letter: str | None = None,
        deployment: str = "tarry",
        clock: Clock | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self,
        kafka: Settings,
        queue: str,
        handler: Callable[[Message[T]], object],
        *,
        deserialize: Callable[[bytes], T],
        topic: str | None = None,
        group: str | None = None,
        lanes: Iterable[Lane] = (),
        ttl: timedelta | None = None,
        dead_letter: str | None = None,
        deployment: str = "tarry",
        clock: Clock | None = None,
    ) -> None: ...

    def __init__(
        self,
        kafka: Settings,
        queue: str,
        handler: Callable[[Message[Any]], object],
        *,
        deserialize: Callable[[bytes], object] | None = None,
        topic: str | None = None,
        group: str | None = None,
        lanes: Iterable[Lane] = (),
        ttl: timedelta | None = None,
        dead_letter: str | None = None,
        deployment: str = "tarry",
        clock: Clock | None = None,
    ) -> None:
        if not isinstance(kafka, Mapping):
            raise TypeError(f'kafka must be settings, such as {{"bootstrap.servers": ...}}, not {type(kafka).__name__}')
        if not isinstance(queue, str) or not queue:
            raise ValueError(f"queue must be the name of one of Tarry's queues, not {queue!r}")
        group = group or queue
        if kafka.get("group.id", group) != group:
            raise ValueError(
                f"group.id is {kafka['group.id']!r}, but Tarry follows queue {queue!r} in group {group!r}; "
                "leave group.id out, and pass group= if the queue declares another"
            )
        _check_function("handler", handler)
        if deserialize is not None:
            _check_function("deserialize", deserialize)
        ordered = tuple(sorted(lanes, key=lambda lane: -lane.min_priority))
        ttl_ms = None if ttl is None else int(duration_text("ttl", ttl))
        self._queue = Queue(queue, topic or queue, group, ordered, dead_letter or f"{queue}.dlq", deployment, ttl_ms)
        self._settings = dict(kafka)
        self._handler = handler
        self._deserialize = deserialize
        self._clock = clock or (lambda: datetime.now(timezone.utc))
        self._stopping = False  # no Event, whose lock a signal handler could find taken

    def run(self) -> None:
        """Consume until `stop` or SIGTERM; then write the answers, commit and leave the group.

        KeyboardInterrupt and SystemExit do that too, and are raised again. An interrupted message spends no attempt.
        """
        with ExitStack() as stack:
            stack.enter_context(_on_sigterm(self.stop))
            reader = Reader(self._settings, self._queue)
            outbox = stack.enter_context(closing(Outbox(self._settings, reader.store)))
            stack.callback(reader.close)
            stack.callback(self._finish, outbox)
            leases = stack.enter_context(closing(Leases(self._settings, outbox, reader)))
            reader.join(before_revoke=lambda: outbox.flush(after(STOP_SECONDS)))
            while not self._stopping:
                if not outbox.serve():
                    outbox.flush(lambda: self._stopping)
                elif (record := reader.next(0.1)) is not None and not self._stopping:
                    delivery = Delivery(self._queue, record, self._clock)
                    with leases.covering(delivery):
                        answer, _ = self._handle(delivery)
                    outbox.add(delivery, answer)

    def stop(self) -> None:
        """Have `run` return after the present message. Any thread, a signal handler or the handler may call it."""
        self._stopping = True

    def _finish(self, outbox: Outbox) -> None:
        if not outbox.flush(after(STOP_SECONDS)):
            log.error("stopping with answers unwritten, so some messages of %s will come again", self._queue.name)

    def _handle(self, delivery: Delivery) -> tuple[Answer, Message[Any] | None]:
        """Also gives the message, if the handler got it."""
        if delivery.for_another_queue:
            return ACK, None
        if delivery.expired:
            return EXPIRED, None
        message = None
        try:
            message = delivery.message(self._value(delivery.record.value()))
            result = self._handler(message)
        except Exception as error:
            answer = Answer.to(error, fatal=message is None)
            log.warning("%s of %s in queue %s", answer.op, delivery.place, self._queue.name, exc_info=error)
            return answer, message
        if result is not None:
            _check_result(result)
        return ACK, message

    def _value(self, raw: bytes | None) -> object:
        if self._deserialize is None:
            return raw
        if raw is None:
            raise Reject("the record has no value to deserialize")
        return self._deserialize(raw)


def _check_function(name: str, function: object) -> None:
    deferring = (inspect.iscoroutinefunction, inspect.isasyncgenfunction, inspect.isgeneratorfunction)
    if not callable(function) or any(test(function) for test in deferring):
        raise TypeError(f"{name} must be a plain function, not async or a generator; it can call asyncio.run")


def _check_result(result: object) -> None:
    """A lambda or a decorator can hide what `_check_function` looks for."""
    if inspect.iscoroutine(result):
        result.close()
    if isinstance(result, Awaitable | Future | GeneratorType | AsyncGeneratorType):
        raise TypeError(f"the handler returned a {type(result).__name__}; it must finish its work before it returns")


@contextmanager
def _on_sigterm(stop: Callable[[], None]) -> Iterator[None]:
    """Leaves the application's own signal handler alone. A second signal ends the process."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def first(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        stop()

    signal.signal(signal.SIGTERM, first)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is first:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
