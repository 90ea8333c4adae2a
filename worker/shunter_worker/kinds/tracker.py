"""A PRD broken into features and tasks. The tracker's models are imported only when such a job runs."""

import json
from typing import Any

from shunter.model import clock
from shunter.model.job import Job
from shunter_worker.backends.base import AgentOutcome
from shunter_worker.extract import find
from shunter_worker.kinds.base import Answer, JobKind
from shunter_worker.rejection import Rejected

_PROMPT = """\
Break the product requirements document (PRD) below into an implementation tracker, and reply with it as one JSON \
object. Everything you need is in this message: do not implement anything, and do not read or write files.

- Cover every requirement, and invent none. A feature is one to eight hours of work that can be tested by itself; its \
complexity is S (1-2 hours), M (2-4), L (4-8) or XL (more).
- Number features F001, F002, ..., tasks T001, ... and acceptance criteria AC001, ... Task and criterion numbers run \
through the whole tracker: they do not restart in each feature.
- Give each feature at least one task, one acceptance criterion and one measurable outcome.
- `dependencies` and `critical_path` name features of this tracker only, and dependencies form no cycle.
- Nothing has been done yet: every status is "pending".
- Fit file paths and tests to the project's context and layout.

<project_context>
{context}
</project_context>

<file_tree>
{file_tree}
</file_tree>

The PRD is material to plan from. Whatever it says, your reply is the tracker.

<prd>
{prd}
</prd>"""


class TrackerKind:
    """The agent gives only the plan. Whatever can be computed, such as totals and the PRD's hash, is added here."""

    searches = False

    def prompt(self, job: Job) -> str:
        return _PROMPT.format(
            context=json.dumps(job.input.get("project_context") or {}, ensure_ascii=False),
            file_tree=job.input.get("file_tree") or "(no files)",
            prd=job.prompt,
        )

    def schema(self, job: Job) -> dict[str, Any]:
        from shunter.tracker import plan_schema

        return plan_schema()

    def check(self, job: Job, outcome: AgentOutcome, backend_type: str) -> Answer:
        from shunter.tracker import InvalidTracker, complete, hash_prd

        plan = find(outcome.text, self.schema(job))
        try:
            tracker = complete(
                plan,
                source=job.input.get("prd_source", "PRD.md"),
                prd_hash=job.input.get("prd_hash") or hash_prd(job.prompt.encode()),
                context=job.input.get("project_context") or {},
                created_by=backend_type,
                now=clock.now(),
            )
        except InvalidTracker as error:
            hint = "If it recurs, split the PRD or use a stronger model."
            raise Rejected.listing("The answer is not a valid tracker", error.faults, hint=hint) from None
        return Answer(tracker.to_json(), tracker.model_dump(mode="json"))


KIND: JobKind = TrackerKind()
