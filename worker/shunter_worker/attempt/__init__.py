"""One attempt at a job, from claim to record.

`executor` claims the job and records the outcome. `stages` lists the work in between: start reading there.
"""

from shunter_worker.attempt.executor import Executor, Report

__all__ = ["Executor", "Report"]
