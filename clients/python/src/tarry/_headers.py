"""Reading headers as Tarry does: names match in any letter case, the last one counts, and values are trimmed."""

import gc
from collections.abc import Iterable
from operator import methodcaller
from typing import Any

import confluent_kafka

Header = tuple[str, bytes | None]

# Those that a released record can have. Any other tarry-* header would be refused in an answer, or acted on.
_RELEASED = frozenset(
    f"tarry-{name}"
    for name in (
        *("priority", "routing-key", "occurrence", "due", "asked-for", "held-by", "origin", "origin-id", "id-source"),
        *("attempt", "expires", "result", "error", "origin-cluster", "via", "hops"),
    )
)

# A plain call would do until the interpreter specialises it, and then stops checking for the error below.
_call_headers = methodcaller("headers")


def headers_of(record: confluent_kafka.Message) -> tuple[Header, ...]:
    """A name that is not UTF-8, which confluent-kafka can neither read nor write, becomes U+FFFD."""
    try:
        return tuple(_call_headers(record) or ())
    except (SystemError, UnicodeDecodeError):
        # It has kept the list, with a null pointer for each such name. Only the collector can look at one safely.
        pairs: Any = _call_headers(record)
        return tuple(pair if len(gc.get_referents(pair)) == 2 else ("\ufffd", pair[1]) for pair in pairs)


def fold(name: str) -> str:
    return name.lower() if name.isascii() else name


def by_name(headers: Iterable[Header]) -> dict[str, bytes]:
    return {fold(name): (value or b"").strip() for name, value in headers}


def whole(value: bytes | None) -> int | None:
    if value and value.isdigit() and len(value) < 20 and int(value) < 1 << 63:
        return int(value)
    return None


def goes_back(name: str) -> bool:
    """Whether a delivery's header, by its folded name, may be copied to an answer."""
    if name.startswith(("tarry-", "tarry_")):
        return name in _RELEASED or name.startswith("tarry-death-")
    return name != "x-delay"
