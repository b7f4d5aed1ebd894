"""The settings of the Kafka clients that this package makes."""

from collections.abc import Mapping
from typing import Any

Settings = Mapping[str, Any]

# How the names begin of the settings that say how to reach a cluster, and where to log.
_CONNECTION = (
    *("bootstrap.", "metadata.", "broker.", "api.version.", "client.", "socket.", "reconnect.", "connections."),
    *("security.", "ssl.", "sasl.", "https.", "enable.ssl.", "enable.sasl.", "oauth_cb", "plugin."),
    *("log", "debug", "error_cb", "enable.metrics.push"),
)
# An application may keep one dict for all its clients.
_PRODUCER_ONLY = ("acks", "request.required.acks", "enable.idempotence", "transactional.id", "on_delivery")


def for_sending(settings: Settings) -> dict[str, Any]:
    # Java's partitioner takes a key to the partition that is the home of that id.
    defaults = {"enable.idempotence": True, "partitioner": "murmur2_random", "message.timeout.ms": 30_000}
    return {**defaults, **_without(settings, "acks", "request.required.acks"), "acks": "all"}


def for_reading(settings: Settings, group: str) -> dict[str, Any]:
    return {
        "auto.offset.reset": "earliest",
        "auto.commit.interval.ms": 500,
        **_without(settings, *_PRODUCER_ONLY),
        "group.id": group,
        "isolation.level": "read_committed",
        "enable.partition.eof": False,
        # librdkafka commits in the background, at a rebalance and on closing, but only what the outbox has stored.
        "enable.auto.offset.store": False,
        "enable.auto.commit": True,
    }


def for_answering(settings: Settings) -> dict[str, Any]:
    return {
        **{name: value for name, value in settings.items() if name.startswith(_CONNECTION)},
        "acks": "all",
        # A repeated answer does nothing, and a producer without idempotence has no fatal errors.
        "enable.idempotence": False,
        "linger.ms": 1,
        "message.timeout.ms": 30_000,
        "partitioner": "murmur2_random",
        # An answer can hold a whole message, so the topic's limit decides. This is about a broker's for a request.
        "message.max.bytes": 100_000_000,
        "compression.type": "gzip",
        "allow.auto.create.topics": False,
        "topic.metadata.propagation.max.ms": 2_000,
    }


def _without(settings: Settings, *names: str) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}
