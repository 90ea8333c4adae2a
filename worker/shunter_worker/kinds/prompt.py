"""The caller's own prompt, and optionally the caller's own schema."""

from typing import Any

from shunter.json_schema.model_rules.check import gaps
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
            data = extract(outcome.text, job.json_schema, job.pydantic_rules)
            unchecked = gaps(job.pydantic_rules) if job.pydantic_rules else []
            return Answer(outcome.text, data, (*job.warnings, *unchecked))
        if not visible(outcome.text):
            raise Rejected.of(Category.EMPTY_OUTPUT, "Empty response")
        return Answer(outcome.text)


KIND: JobKind = PromptKind()
