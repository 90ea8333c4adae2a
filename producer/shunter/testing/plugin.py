"""The fixtures that pytest finds by itself. It imports this at every start, so the rest is imported on use."""

from __future__ import annotations

import pytest

from shunter import testing


@pytest.fixture
def fake_shunter() -> testing.FakeClient:
    """A `FakeClient` with no jobs. Set its `answer` to script them."""
    return testing.FakeClient()


@pytest.fixture
def async_fake_shunter() -> testing.AsyncFakeClient:
    """An `AsyncFakeClient` with no jobs. It belongs to no event loop, so it suits any way of running coroutines."""
    return testing.AsyncFakeClient()
