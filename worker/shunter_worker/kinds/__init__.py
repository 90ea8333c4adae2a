"""Kinds of job. Each says what the agent is asked, and whether its answer will do.

Each name in `shunter.model.kinds` has a module here, whose `KIND` is that kind.
"""

from importlib import import_module

from shunter.model.kinds import KINDS
from shunter_worker.kinds.base import Answer, JobKind
from shunter_worker.rejection import Rejected

__all__ = ["Answer", "JobKind", "Rejected", "kind_for"]

# All are loaded at once, so that a missing module stops the worker's start and not a job.
_KINDS: dict[str, JobKind] = {name: import_module(f"{__name__}.{name}").KIND for name in KINDS}


def kind_for(name: str) -> JobKind:
    """The kind that a job's `kind` names."""
    return _KINDS[name]
