"""The caller's own prompt, and optionally the caller's own schema."""

from typing import Any

from shunter.model.failures import Category
from shunter.model.job import Job
from shunter_worker.backends.base import AgentOutcome
from shunter_worker.extract import extract, visible
from shunter_worker.kinds.base import Answer, JobKind
from shunter_worker.rejection import Rejected


class PromptKind:
    """With a schema, the answer must hold a valid JSON value. Without one, any text will do."""

    searches = False

    def prompt(self, job: Job) -> str:
        return job.prompt

    def schema(self, job: Job) -> dict[str, Any] | None:
        return job.json_schema

    def check(self, job: Job, outcome: AgentOutcome, backend_type: str) -> Answer:
        if job.json_schema is not None:
            return Answer(outcome.text, extract(outcome.text, job.json_schema))
        if not visible(outcome.text):
            raise Rejected.of(Category.EMPTY_OUTPUT, "Empty response")
        return Answer(outcome.text)


KIND: JobKind = PromptKind()
