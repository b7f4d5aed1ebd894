"""Makes the calls of clients/cases.yaml for the runner in e2e, which checks what they write."""

import base64
import json
import os
import sys
import threading
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any

from confluent_kafka import Producer

import tarry

NAME = os.environ["NAME"]
KAFKA = {"bootstrap.servers": os.environ["BROKERS"]}
AS_THEY_ARE = "id dedupe_id target exchange routing_key cron tz window catch_up reply_to priority"

printing = threading.Lock()


def say(line: dict[str, Any]) -> None:
    with printing:
        print(json.dumps(line), flush=True)


def decode(text: str | None) -> bytes | None:
    return None if text is None else base64.b64decode(text)


def encode(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def arguments_of(command: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: command[name] for name in AS_THEY_ARE.split() if name in command}
    for name in ("delay", "ttl", "remember"):
        if f"{name}_us" in command:
            arguments[name] = timedelta(microseconds=command[f"{name}_us"])
    if "at" in command:
        form = "%Y-%m-%dT%H:%M:%S.%f" if "." in command["at"] else "%Y-%m-%dT%H:%M:%S"
        try:
            arguments["at"] = datetime.strptime(command["at"], form + "%z")
        except ValueError:
            arguments["at"] = datetime.strptime(command["at"], form)
    if command["verb"] == "send":
        arguments["key"], arguments["value"] = decode(command.get("key")), decode(command.get("value"))
        arguments["headers"] = [(header["name"], decode(header.get("value"))) for header in command.get("headers", ())]
    return arguments


@cache
def plain_sender(source: str | None) -> tarry.Sender:
    return tarry.Sender(KAFKA, source=source, deployment=NAME)


@cache
def transactional_producer() -> Producer:
    producer = Producer({**KAFKA, "transactional.id": f"{NAME}-application"})
    producer.init_transactions()
    return producer


def call(command: dict[str, Any]) -> None:
    if "transaction" not in command:
        getattr(plain_sender(command.get("source")), command["verb"])(**arguments_of(command))
        return
    producer, commit = transactional_producer(), False
    producer.begin_transaction()
    try:
        sender = tarry.Sender(producer, source=command.get("source"), deployment=NAME)
        getattr(sender, command["verb"])(**arguments_of(command))
        commit = command["transaction"] == "commit"
    finally:
        if commit:
            producer.commit_transaction()
        else:
            producer.abort_transaction()


def handle(queue: str, message: tarry.Message[Any]) -> None:
    line = {"handled": message.header("case"), "queue": queue, "attempt": message.attempt, "key": encode(message.key)}
    say(line if queue == "json" else {**line, "value": encode(message.value)})
    actions = json.loads(message.header("do") or "[{}]")
    action = actions[min(message.attempt, len(actions)) - 1]
    if action.get("mutate"):
        vars(message).update(key=b"spoilt", value=b"spoilt", headers=(("spoilt", b"yes"),))
    if action.get("fail") is None:
        return
    if action.get("fatal"):
        raise tarry.Reject(action["fail"])
    if action.get("retry_after_us") is not None:
        raise tarry.RetryAfter(timedelta(microseconds=action["retry_after_us"]), action["fail"])
    raise RuntimeError(action["fail"])


def json_object(value: bytes) -> dict[str, Any]:
    return {**json.loads(value)}


def main() -> None:
    queues: dict[str, dict[str, Any]] = {
        "plain": {},
        "gated": {},
        "shared": {"topic": f"{NAME}-events"},
        "lanes": {"lanes": [tarry.Lane("high", min_priority=5), tarry.Lane("low")]},
        "json": {"deserialize": json_object},
    }
    consumers = [
        tarry.Consumer(KAFKA, f"{NAME}-{queue}", partial(handle, queue), deployment=NAME, **options)
        for queue, options in queues.items()
    ]
    for consumer in consumers:
        threading.Thread(target=consumer.run).start()
    try:
        for line in sys.stdin.buffer:
            command = {name: value for name, value in json.loads(line).items() if value is not None}
            try:
                call(command)
            except Exception as error:  # noqa: BLE001 (the runner judges it)
                say({"n": command["n"], "error": repr(error)})
            else:
                say({"n": command["n"]})
    finally:
        for consumer in consumers:
            consumer.stop()


if __name__ == "__main__":
    main()
