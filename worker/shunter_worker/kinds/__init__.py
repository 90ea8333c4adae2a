"""Kinds of job. Each says what the agent is asked, and whether its answer will do."""

from shunter_worker.extract import Rejected
from shunter_worker.kinds.base import Answer, JobKind
from shunter_worker.kinds.prompt import PromptKind
from shunter_worker.kinds.search import SearchKind
from shunter_worker.kinds.tracker import TrackerKind

__all__ = ["Answer", "JobKind", "Rejected", "kind_for"]

_KINDS: dict[str, JobKind] = {"prompt": PromptKind(), "search": SearchKind(), "tracker": TrackerKind()}


def kind_for(name: str) -> JobKind:
    return _KINDS[name]
