"""The caller's own prompt, and optionally the caller's own schema."""

from typing import Any

from shunter.model.failures import Category
from shunter.model.job import Job
from shunter_worker.backends.base import AgentOutcome
from shunter_worker.extract import Rejected, extract, visible
from shunter_worker.kinds.base import Answer


class PromptKind:
    searches = False

    def prompt(self, job: Job) -> str:
        return job.prompt

    def schema(self, job: Job) -> dict[str, Any] | None:
        return job.json_schema

    def check(self, job: Job, reading: AgentOutcome, backend_type: str) -> Answer:
        if job.json_schema is not None:
            return Answer(reading.text, extract(reading.text, job.json_schema))
        if not visible(reading.text):
            raise Rejected.of(Category.EMPTY_OUTPUT, "Empty response")
        return Answer(reading.text)
