"""Reading what an agent did to its checkout: the patch, and the names of whatever the patch lacks."""

from shunter_worker.workspace.changes.collector import Changes, Collector

__all__ = ["Changes", "Collector"]
