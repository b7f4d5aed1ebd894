"""The fixtures `tarry_dev` and `tarry_config`.

pytest loads this in every run, so it lies outside the package `tarry` and imports that only for a test that asks.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tarry.testing import Config, DevServer


@pytest.fixture
def tarry_config() -> Config:
    """Override this to give tarry_dev a configuration: a file's path, or a dict."""
    return None


@pytest.fixture
def tarry_dev(tarry_config: Config) -> Iterator[DevServer]:
    """A new Tarry with an embedded broker, and a clock that the test can advance."""
    from tarry.testing import DevServer

    with DevServer(tarry_config) as server:
        yield server
