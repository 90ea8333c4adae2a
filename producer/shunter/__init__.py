"""A durable job queue for coding-agent CLIs.

The names in `__all__` are the public interface. The modules behind them are not.
"""

from shunter.client.aio import AsyncClient
from shunter.client.sync import Client
from shunter.errors import (
    ArchiveDamaged,
    ArchiveUnavailable,
    Conflict,
    InvalidInput,
    JobNotFound,
    ShunterError,
    StoreUnavailable,
)
from shunter.model.failures import Category, Failure
from shunter.model.job import Attempt, Job, Result, State
from shunter.model.summary import JobSummary
from shunter.settings.loading import load_settings
from shunter.settings.sections import Settings
from shunter.team import AgentStatus, TeamRun

__all__ = [
    "AgentStatus",
    "ArchiveDamaged",
    "ArchiveUnavailable",
    "AsyncClient",
    "Attempt",
    "Category",
    "Client",
    "Conflict",
    "Failure",
    "InvalidInput",
    "Job",
    "JobNotFound",
    "JobSummary",
    "Result",
    "Settings",
    "ShunterError",
    "State",
    "StoreUnavailable",
    "TeamRun",
    "load_settings",
]
