"""The options of `run` that also make sense for a tracker or a search."""

import inspect
from typing import Any

from shunter.cli.options import job_options

_NAMES = ("chain", "policy", "model", "priority", "queue", "timeout", "deadline", "tag", "max_tokens", "max_cost_usd")


def routing_options(**given: Any) -> dict[str, Any]:
    return job_options(**given)


_ALL = inspect.signature(job_options).parameters
routing_options.__signature__ = inspect.Signature([_ALL[name] for name in _NAMES])  # type: ignore[attr-defined]
