"""One attempt, from claim to record."""

from shunter_worker.attempt.lifecycle import Attempts, Report

__all__ = ["Attempts", "Report"]
