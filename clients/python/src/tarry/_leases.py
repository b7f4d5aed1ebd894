"""Leasing the message of a slow handler.

A handler that outlasts max.poll.interval.ms loses its partitions. By then Tarry has its message under a lease and the
group has committed past it, so the next owner does not repeat it, and the handler's answer still counts.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from ._delivery import ACK, Answer, Delivery
from ._outbox import GiveUp, Outbox, after
from ._reader import Reader
from ._settings import Settings

log = logging.getLogger("tarry")

STOP_SECONDS = 10

_LEASE = Answer("lease", delay=timedelta(minutes=1))
_RENEW_SECONDS = 10
_TICK_SECONDS = 0.1


class Leases:
    """A thread that has the outbox and the reader while a handler runs, and at no other time."""

    def __init__(self, settings: Settings, outbox: Outbox, reader: Reader) -> None:
        self._outbox = outbox
        self._reader = reader
        self._interval = min(_RENEW_SECONDS, int(settings.get("max.poll.interval.ms", 300_000)) / 4_000)
        self._lock = threading.Lock()
        self._running: Delivery | None = None
        self._lease_at = 0.0
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="tarry-leases", daemon=True)
        self._thread.start()

    @contextmanager
    def covering(self, delivery: Delivery) -> Iterator[None]:
        self._lease_at = time.monotonic() + self._interval
        self._running = delivery
        try:
            yield
        except BaseException:
            self._take_back()
            if delivery.leased:
                self._give_back(delivery, after(STOP_SECONDS))
            raise
        self._take_back()

    def close(self) -> None:
        self._running = None
        self._closed.set()
        self._thread.join()

    def _take_back(self) -> None:
        self._running = None
        with self._lock:
            pass

    def _watch(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            with self._lock:
                if (delivery := self._running) is None:
                    continue
                try:
                    self._outbox.serve()
                    if (now := time.monotonic()) >= self._lease_at:
                        self._lease_at = now + self._interval
                        self._lease(delivery)
                except Exception:  # as from the application's error_cb; later messages need this thread too
                    log.exception("while the handler of %s was running", delivery.place)

    def _lease(self, delivery: Delivery) -> None:
        def finished() -> bool:
            return self._running is not delivery

        record = delivery.answer(_LEASE)
        if record is None or not self._outbox.flush(finished):
            return
        delivery.may_be_leased = True
        if (error := self._outbox.write(record, finished)) is None:
            delivery.leased = True
            self._reader.store(delivery)
            self._reader.commit()
        elif not finished():
            log.warning("cannot lease %s, so it may be handled again: %s", delivery.place, error.str())

    def _give_back(self, delivery: Delivery, give_up: GiveUp) -> None:
        """The commit has passed the message, and a lease that ran out would spend an attempt."""
        if delivery.gated:
            self._outbox.add(delivery, Answer("requeue"))
        elif (error := self._outbox.write(delivery.copy(), give_up)) is None:
            self._outbox.add(delivery, ACK)
        else:
            log.warning("cannot give %s back, so it is retried when its lease ends: %s", delivery.place, error.str())
