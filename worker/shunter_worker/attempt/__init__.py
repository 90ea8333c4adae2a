"""One attempt, from claim to record."""

from shunter_worker.attempt.executor import Executor, Report

__all__ = ["Executor", "Report"]
