"""Stand-ins for `Client` and `AsyncClient`, for the tests of a service that submits jobs.

The names in `__all__` are public. They load on first use, since pytest passes through this file at every start.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shunter.testing.clients import PENDING, AsyncFakeClient, FakeClient, Reply
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            return getattr(importlib.import_module("shunter.testing.clients"), name)
        raise AttributeError(f"module 'shunter.testing' has no attribute {name!r}")


__all__ = ["PENDING", "AsyncFakeClient", "FakeClient", "Reply"]
