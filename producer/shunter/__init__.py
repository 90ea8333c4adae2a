"""A durable job queue for coding-agent CLIs.

The names in `__all__` are the public interface. The modules behind them are not.
"""

import importlib
from typing import TYPE_CHECKING

from shunter.errors import (
    ArchiveDamaged,
    ArchiveUnavailable,
    Conflict,
    InvalidInput,
    JobNotFound,
    ShunterError,
    StoreUnavailable,
)

if TYPE_CHECKING:
    from shunter.client.aio import AsyncClient
    from shunter.client.sync import Client
    from shunter.model.attempt import Attempt
    from shunter.model.batch import Batch
    from shunter.model.build import Build
    from shunter.model.failures import Category, Failure
    from shunter.model.job import Job, Result, State
    from shunter.model.schedule import Schedule
    from shunter.model.steps import Step
    from shunter.model.summary import JobSummary
    from shunter.settings.loading import load_settings
    from shunter.settings.sections import Settings
    from shunter.team import AgentStatus, TeamRun
else:
    # The same modules, lightest first. They load on first use, since even `shunter --help` passes through this file.
    _MODULES = (
        "model.failures",
        "model.attempt",
        "model.job",
        "model.summary",
        "model.schedule",
        "model.steps",
        "model.batch",
        "model.build",
        "settings.sections",
        "settings.loading",
        "team",
        "client.sync",
        "client.aio",
    )

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module_name in _MODULES:
                module = importlib.import_module(f"shunter.{module_name}")
                if hasattr(module, name):
                    globals()[name] = getattr(module, name)
                    return globals()[name]
        raise AttributeError(f"module 'shunter' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AgentStatus",
    "ArchiveDamaged",
    "ArchiveUnavailable",
    "AsyncClient",
    "Attempt",
    "Batch",
    "Build",
    "Category",
    "Client",
    "Conflict",
    "Failure",
    "InvalidInput",
    "Job",
    "JobNotFound",
    "JobSummary",
    "Result",
    "Schedule",
    "Settings",
    "ShunterError",
    "State",
    "Step",
    "StoreUnavailable",
    "TeamRun",
    "load_settings",
]
