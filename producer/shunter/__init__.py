"""A durable job queue for coding-agent CLIs.

The names in `__all__` are the public interface. The modules behind them are not.
"""

from shunter.async_client import AsyncClient
from shunter.client import Client
from shunter.config import load_settings
from shunter.errors import Conflict, InvalidInput, JobNotFound, ShunterError, StoreUnavailable
from shunter.failures import Category, Failure
from shunter.models import Attempt, Job, Result, State
from shunter.settings import Settings
from shunter.team import AgentStatus, TeamRun

__all__ = [
    "AgentStatus",
    "AsyncClient",
    "Attempt",
    "Category",
    "Client",
    "Conflict",
    "Failure",
    "InvalidInput",
    "Job",
    "JobNotFound",
    "Result",
    "Settings",
    "ShunterError",
    "State",
    "StoreUnavailable",
    "TeamRun",
    "load_settings",
]
