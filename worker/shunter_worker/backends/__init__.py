"""One adapter for each type of backend."""

from shunter_worker.backends.base import Adapter
from shunter_worker.backends.claude.reader import Claude
from shunter_worker.backends.codex.reader import Codex
from shunter_worker.backends.command.reader import AnyCommand
from shunter_worker.backends.gemini.adapter import Gemini

__all__ = ["adapter_for", "key_variables"]

_ADAPTERS: dict[str, Adapter] = {"codex": Codex(), "claude": Claude(), "gemini": Gemini(), "command": AnyCommand()}


def adapter_for(type: str) -> Adapter:
    return _ADAPTERS[type]


def key_variables(type: str) -> tuple[str, ...]:
    """The variables from which this type of backend takes a key. None is inherited unless `pass_env` names it."""
    return adapter_for(type).key_variables
