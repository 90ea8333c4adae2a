"""A web search. An answer from the model's memory is not one."""

from dataclasses import replace
from typing import Any

from shunter.model.failures import Category
from shunter.model.job import Job
from shunter_worker.backends.base import AgentOutcome
from shunter_worker.extract import Rejected
from shunter_worker.kinds.base import Answer
from shunter_worker.kinds.prompt import PromptKind

_PROMPT = """\
Search the web for the query below with your web search tool, even if you think you know the answer. Answer from what \
the search returns, and give the address of each page that you rely on. If the search fails twice, stop and say so. \
Do not read or change local files.

Query: {query}"""


class SearchKind:
    searches = True

    def prompt(self, job: Job) -> str:
        return _PROMPT.format(query=job.prompt)

    def schema(self, job: Job) -> dict[str, Any] | None:
        return job.json_schema

    def check(self, job: Job, reading: AgentOutcome, backend_type: str) -> Answer:
        if reading.failed_searches and not reading.searches:
            raise Rejected.of(
                Category.INVALID_OUTPUT,
                "The web search failed, so the answer is not from a search",
                "Your web search failed. Search again, and answer only from what it returns.",
                hint="Read the attempt's log for the search tool's error; searches can have a quota of their own.",
            )
        if reading.searches == 0:
            raise Rejected.of(
                Category.INVALID_OUTPUT,
                "The web search never ran, so the answer is not from a search",
                "You answered without searching. Call your web search tool first, and answer from what it returns.",
                hint="Check that this backend's account and model may use web search.",
            )
        return replace(PromptKind().check(job, reading, backend_type), warnings=_warnings(reading, backend_type))


def _warnings(reading: AgentOutcome, backend_type: str) -> tuple[str, ...]:
    if reading.searches is None:
        return (f"This {backend_type} backend does not report its searches, so the answer may not be from one.",)
    total = reading.searches + reading.failed_searches
    failed = (f"{reading.failed_searches} of {total} web searches failed.",) if reading.failed_searches else ()
    return failed + (() if reading.sources else ("The search reported no sources.",))
