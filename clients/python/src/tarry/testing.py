"""A Tarry with an embedded broker and a clock that tests can move. The pytest fixture `tarry_dev` gives one."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import confluent_kafka
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition

from ._consumer import Consumer
from ._delivery import Delivery
from ._headers import headers_of
from ._message import Message
from ._outbox import Outbox, after
from ._settings import for_reading
from ._times import duration_text

__all__ = ["Config", "DevServer", "Handled"]

Config = str | os.PathLike[str] | Mapping[str, Any] | None

_TIMEOUT_SECONDS = 60
# These would take the place of the test's configuration.
_OVERRIDES = ("TARRY_CONFIG", "TARRY_NAME")


@dataclass(frozen=True)
class Handled:
    """A message that a handler got, and what the handler raised."""

    message: Message[Any]
    error: Exception | None


class DevServer:
    """Starts `tarry dev`, from $TARRY_BIN or the PATH, on free ports. Close it, or use it in a `with` block.

    `config` is the path of a configuration file, or its content as a dict.
    """

    broker: str
    url: str

    def __init__(self, config: Config = None) -> None:
        with ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tarry-dev-")))
            addresses = _start(config, directory, stack)
            self.broker, self.url = addresses["broker"], addresses["url"]
            self._cleanup = stack.pop_all()

    def __enter__(self) -> "DevServer":  # noqa: PYI034 (Self needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop Tarry and remove its data."""
        self._cleanup.close()

    @property
    def kafka(self) -> dict[str, Any]:
        """The settings for a Sender, a Consumer or any other Kafka client."""
        # Each client would otherwise log the id that the broker gives it for telemetry.
        return {"bootstrap.servers": self.broker, "enable.metrics.push": False}

    def now(self) -> datetime:
        """Tarry's time: the machine's, plus all advances."""
        return datetime.now(timezone.utc) + timedelta(milliseconds=self._call("/v1/clock")["ahead_ms"])

    def advance(self, by: timedelta) -> None:
        """Move Tarry's time, and return once it has read all that was sent and released all that is due."""
        text = duration_text("by", by)
        if by < timedelta(0):
            raise ValueError(f"the clock cannot go back, but by is {by}")
        self._call("/v1/clock/advance", {"by": f"{text}ms"})

    def drain(self, consumer: Consumer) -> list[Handled]:
        """Have a consumer that is not running handle what is due now, on this thread, and write its answers.

        It uses this broker and clock, whatever its own. What follows from the answers is left for the next call.
        """
        queue, handled = consumer._queue, []
        if queue.name not in (declared := [one["name"] for one in self._call("/v1/queues?limit=10000")["items"]]):
            raise ValueError(f"Tarry has no queue {queue.name!r}, so nothing would ever come; it has {declared}")
        self.advance(timedelta(0))
        with closing(self._reader(queue.group)) as reader:
            records = _read_to_end(reader, queue.topics)
            with closing(Outbox(self.kafka, lambda delivery: reader.store_offsets(delivery.record))) as outbox:
                try:
                    for record in records:
                        delivery = Delivery(queue, record, self.now)
                        answer, message = consumer._handle(delivery)
                        outbox.add(delivery, answer)
                        if message is not None:
                            handled.append(Handled(message, answer.error))
                finally:
                    written = outbox.flush(after(_TIMEOUT_SECONDS))
        if not written:
            raise TimeoutError(f"cannot write the answers to {queue.inbox}")
        return handled

    def read(self, topic: str) -> list[Message[bytes | None]]:
        """All that a topic holds once Tarry has released what is due now, partition by partition."""
        self.advance(timedelta(0))
        with closing(self._reader("tarry-testing")) as reader:
            return [
                Message(r.key(), r.value(), headers_of(r), topic, r.partition() or 0, r.offset() or 0)
                for r in _read_to_end(reader, [topic])
            ]

    def _reader(self, group: str) -> confluent_kafka.Consumer:
        settings = for_reading({**self.kafka, "fetch.wait.max.ms": 10, "allow.auto.create.topics": True}, group)
        return confluent_kafka.Consumer({**settings, "enable.partition.eof": True})

    def _call(self, path: str, body: object = None) -> Any:
        headers = {"Content-Type": "application/json"}
        if token := os.environ.get("TARRY_TOKEN"):
            headers["Authorization"] = f"Bearer {token}"
        request = urllib.request.Request(self.url + path, None if body is None else json.dumps(body).encode(), headers)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=10 * _TIMEOUT_SECONDS) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            with error:
                raise RuntimeError(f"{path} answered {error.code}: {error.read().decode(errors='replace')}") from None


def _start(config: Config, directory: Path, stack: ExitStack) -> Any:
    name = os.environ.get("TARRY_BIN") or "tarry"
    binary = shutil.which(name)
    if binary is None:
        raise FileNotFoundError(f"cannot find the program {name}; put tarry on the PATH, or its path in TARRY_BIN")
    command = [binary, "dev", "--port", "0", "--http", "127.0.0.1:0", "--dir", str(directory), "--json"]
    if isinstance(config, Mapping):
        file = directory / "tarry.yaml"
        file.write_text(json.dumps(dict(config), indent=2, ensure_ascii=False), encoding="utf-8")
        config = file
    if config is not None:
        command += ["--config", os.fspath(config)]
    environment = {name: value for name, value in os.environ.items() if name not in _OVERRIDES}
    log = directory / "stderr"
    with log.open("wb") as stderr:
        process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr, env=environment)
        )
    stack.callback(process.kill)
    began = time.monotonic()
    timer = threading.Timer(_TIMEOUT_SECONDS, process.kill)
    timer.start()
    try:
        printed = b""
        for line in process.stdout or ():
            printed += line
            if line.rstrip().endswith(b"}") and not line.startswith(b" "):
                if "broker" in (addresses := json.loads(printed)):
                    return addresses
                break
    finally:
        timer.cancel()
    timed_out = time.monotonic() - began >= _TIMEOUT_SECONDS
    output = (log.read_bytes() + printed).decode(errors="replace")
    what = f"was not ready within {_TIMEOUT_SECONDS} s" if timed_out else "did not start"
    raise RuntimeError(f"tarry dev {what}:\n{output}")


def _read_to_end(reader: confluent_kafka.Consumer, topics: Iterable[str]) -> list[confluent_kafka.Message]:
    """Reads from the group's offsets without joining it. The result has the topics in their order."""
    records: dict[TopicPartition, list[confluent_kafka.Message]] = {}
    for topic in topics:
        described = reader.list_topics(topic, timeout=_TIMEOUT_SECONDS).topics[topic]
        if described.error is not None:
            raise KafkaException(KafkaError(described.error.code(), f"topic {topic}: {described.error.str()}"))
        records |= {TopicPartition(topic, partition): [] for partition in sorted(described.partitions)}
    try:
        reader.assign(reader.committed(list(records), _TIMEOUT_SECONDS))
    except KafkaException as refusal:
        if refusal.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
            raise
        reader.assign([TopicPartition(one.topic, one.partition, OFFSET_BEGINNING) for one in records])
    unfinished, late = set(records), after(_TIMEOUT_SECONDS)
    while unfinished:
        if late():
            raise TimeoutError(f"cannot read {unfinished} to the end")
        if (record := reader.poll(0.1)) is None:
            continue
        partition, error = TopicPartition(record.topic() or "", record.partition() or 0), record.error()
        if error is None:
            records[partition].append(record)
        elif error.code() == KafkaError._PARTITION_EOF:
            unfinished.discard(partition)
        else:
            raise KafkaException(error)
    return [record for partition in records.values() for record in partition]
