"""A web search. An answer from the model's memory is not one."""

from dataclasses import replace
from typing import Any

from shunter.model.failures import Category
from shunter.model.job import Job
from shunter_worker.backends.base import AgentOutcome
from shunter_worker.kinds.base import Answer, JobKind
from shunter_worker.kinds.prompt import PromptKind
from shunter_worker.rejection import Rejected

_PROMPT = """\
Search the web for the query below with your web search tool, even if you think you know the answer. Answer from what \
the search returns, and give the address of each page that you rely on. If the search fails twice, stop and say so. \
Do not read or change local files.

Query: {query}"""


class SearchKind:
    """The answer is checked as a prompt's is, once the run is known to have searched."""

    searches = True

    def prompt(self, job: Job) -> str:
        return _PROMPT.format(query=job.prompt)

    def schema(self, job: Job) -> dict[str, Any] | None:
        return job.json_schema

    def check(self, job: Job, outcome: AgentOutcome, backend_type: str) -> Answer:
        if outcome.failed_searches and not outcome.searches:
            raise Rejected.of(
                Category.INVALID_OUTPUT,
                "The web search failed, so the answer is not from a search",
                "Your web search failed. Search again, and answer only from what it returns.",
                hint="Read the attempt's log for the search tool's error; searches can have a quota of their own.",
            )
        if outcome.searches == 0:
            raise Rejected.of(
                Category.INVALID_OUTPUT,
                "The web search never ran, so the answer is not from a search",
                "You answered without searching. Call your web search tool first, and answer from what it returns.",
                hint="Check that this backend's account and model may use web search.",
            )
        answer = PromptKind().check(job, outcome, backend_type)
        return replace(answer, warnings=(*answer.warnings, *_doubts(outcome, backend_type)))


def _doubts(outcome: AgentOutcome, backend_type: str) -> list[str]:
    """Reasons to trust an accepted answer less."""
    if outcome.searches is None:
        return [f"This {backend_type} backend does not report its searches, so the answer may not be from one."]
    doubts = []
    if outcome.failed_searches:
        total = outcome.searches + outcome.failed_searches
        doubts.append(f"{outcome.failed_searches} of {total} web searches failed.")
    if not outcome.sources:
        doubts.append("The search reported no sources.")
    return doubts


KIND: JobKind = SearchKind()
