"""Delayed messages, retries and dead letters on Kafka, through Tarry."""

from ._consumer import Consumer
from ._message import Message, Reject, RetryAfter
from ._queue import Lane
from ._sender import Sender

__all__ = ["Consumer", "Lane", "Message", "Reject", "RetryAfter", "Sender"]
