"""One attempt, from claim to record."""

from shunter_worker.attempt.executor import Attempts, Report

__all__ = ["Attempts", "Report"]
