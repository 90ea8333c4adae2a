"""Finds the adapter of each type in `shunter.model.backend_types`: the `ADAPTER` of the module of that name."""

from importlib import import_module

from shunter.model.backend_types import BACKEND_TYPES
from shunter_worker.backends.base import Adapter

# All are loaded at once, so that a missing adapter stops the worker's start and not a job.
_ADAPTERS: dict[str, Adapter] = {name: import_module(f"{__package__}.{name}").ADAPTER for name in BACKEND_TYPES}


def adapter_for(type: str) -> Adapter:
    """The adapter for a backend's `type` in settings."""
    return _ADAPTERS[type]


def key_variables(type: str) -> tuple[str, ...]:
    """The variables from which this type of backend takes a key. None is inherited unless `pass_env` names it."""
    return adapter_for(type).key_variables
