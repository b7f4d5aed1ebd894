from collections.abc import Iterator, Mapping

import pytest

from tarry.testing import DevServer

PLAIN = (
    "async exit fatal foreign interrupted names overrun refused signal slow-exit text expiring oversize "
    "timeouts unpaid-orders"
)
QUEUES: list[Mapping[str, object]] = [
    *({"name": name} for name in PLAIN.split()),
    {"name": "retried", "retry": {"steps": ["1h", "1h"], "jitter": 0}},
    {"name": "aging", "ttl": "1h"},
    {"name": "gated", "order": "key"},
    {"name": "gated-overrun", "order": "key", "ack_timeout": "1s"},
    {"name": "gated-slow-exit", "order": "key"},
    {"name": "lanes", "lanes": [{"name": "high", "min_priority": 5}, {"name": "low"}]},
    {"name": "weights", "lanes": [{"name": "high", "min_priority": 5}, {"name": "low"}]},
]


@pytest.fixture(scope="session")
def dev() -> Iterator[DevServer]:
    """One server for most tests, each of which has a queue to itself."""
    with DevServer({"queues": [{**queue, "partitions": 1} for queue in QUEUES]}) as server:
        yield server
