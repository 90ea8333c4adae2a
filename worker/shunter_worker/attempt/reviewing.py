"""The stages of a job with `review`. A review is an attempt of its own, so it is admitted, retried and paid like any.

The author's attempt ends with a draft, which the store keeps. The reviewer's attempt runs an ordinary read-only job
that is made from that draft, and ends with a verdict. `policy` decides whose turn follows.
"""

import secrets
from dataclasses import replace
from pathlib import Path

from shunter.model.attempt import ReviewVerdict
from shunter.model.failures import Category
from shunter.model.job import Job
from shunter.store.parts import DRAFT
from shunter_worker.attempt import earlier_work, prompt, repository
from shunter_worker.attempt.budget import budget_warnings, uncounted_spending
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.attempt.given_files import read_part
from shunter_worker.backends.instructions import remove_instructions_among
from shunter_worker.backends.steps import Step
from shunter_worker.kinds import kind_for
from shunter_worker.rejection import Rejected
from shunter_worker.review import views
from shunter_worker.review.briefing import PATCH_CHARS, as_list, briefing
from shunter_worker.review.draft import Draft
from shunter_worker.review.verdict import SCHEMA, read_verdict
from shunter_worker.workspace.changes.wording import listed

# The job's options that are meant for its author alone.
_FOR_REVIEWER = {
    "access": "read-only",
    "json_schema": SCHEMA,
    "pydantic_rules": None,
    "warnings": (),
    "models": {},
    "instructions": None,
    "effort": None,
    "agent": None,
    "after": (),
    "references": {},
    "resume": False,
    "handover": False,
}


def recall_objections(context: AttemptContext) -> None:
    """Has the author's next stages treat the work that a reviewer objected to as rejected work."""
    lease = context.running.lease
    if not lease.job.verdicts:
        return
    attempts = views.for_author(lease.job.attempts)
    start = len(attempts) - 1 - len(lease.earlier)
    earlier = attempts[start:-1]
    # If an operator retried only the review, the work is from before that. It is still wanted, and is paid for.
    while earlier and earlier[0].role == "reviewer":
        start -= 1
        earlier = (attempts[start].model_copy(update={"usage": None}), *earlier)
    context.running.lease = replace(lease, job=lease.job.model_copy(update={"attempts": attempts}), earlier=earlier)


def make_draft(context: AttemptContext) -> None:
    """Turns the author's result into a draft, and keeps its patch and warnings on the attempt, whatever the verdict."""
    if not (context.job.review and context.repository and context.result):
        return
    if not context.needs_agent:  # a clean merge has only what was reviewed already
        return
    own_patch = None
    if context.repository.start_patch and not context.continuation.inherits_failed_work:
        own_patch = context.repository.checkout.collector.own_patch(context.repository.changes())
    context.result = Draft(**context.result.model_dump(), own_patch=own_patch)
    context.rejected_patch = context.result.patch or None
    context.attempt_warnings = context.result.warnings


def load_draft(context: AttemptContext) -> None:
    """Reads the work that is to be reviewed."""
    stored = read_part(context, context.job.id, DRAFT)
    if stored is None:
        raise Rejected.of(Category.WORKSPACE, "The work that was to be reviewed is gone", hint="Submit the job again.")
    context.draft = Draft.model_validate_json(stored)


def check_out_draft(context: AttemptContext) -> None:
    """A new checkout with the patch. No set-up and no hook runs there, since the patch could have changed either."""
    draft = context.draft
    repo = repository.settings_of(context).model_copy(update={"setup": (), "allow_hooks": False})
    commit = draft.base_commit or ""
    workspaces = context.services.workspaces
    checkout = workspaces.checkout(context.folder, repo, commit, draft.patch, context.running.should_stop)
    context.repository = Repository(repo, commit, draft.patch, checkout)


def brief_reviewer(context: AttemptContext) -> None:
    """From here on, the job is the reviewer's: to read, and to answer with a verdict."""
    lease = context.running.lease
    job = lease.job
    instructions = job.review.instructions if job.review else None
    latest = job.verdicts[-1] if job.verdicts else None
    notes = _prepare_folder(context.folder.cwd, context.draft)
    text = briefing(_task(context, job), context.draft, instructions, latest, notes)

    reviewers_job = job.model_copy(update={**_FOR_REVIEWER, "prompt": text})
    context.running.lease = replace(lease, job=reviewers_job, earlier=views.for_reviewer(lease.earlier))
    context.kind = kind_for("prompt")


def take_verdict(context: AttemptContext) -> None:
    """Notes the verdict on the attempt and among its steps. An approval makes the draft the job's result."""
    redactor = context.services.redactor
    round_number = 1 + sum(attempt.verdict is not None for attempt in context.earlier_attempts)
    data = redactor.mask_known_in_json(context.answer.data)
    verdict = context.verdict = read_verdict(context.answer.text, data, context.draft, round_number)
    _add_step(context, verdict)
    if not verdict.approved:
        context.rejected_patch = context.draft.patch or None
        context.attempt_warnings = tuple(uncounted_spending(context))
        return

    warnings = [f"The reviewer approved, but noted: {objection}" for objection in verdict.objections]
    warnings += [f"In the review: {warning}" for warning in (*context.outcome.warnings, *context.warnings)]
    warnings += budget_warnings(context)
    context.result = context.draft.approved([redactor.mask_all(warning) for warning in warnings])


def _task(context: AttemptContext, job: Job) -> str:
    """What the author was asked, with what it was shown of other jobs."""
    task = context.kind.prompt(job)
    lineage = earlier_work.lineage_of(context) if job.follows in context.upstream else ()
    for earlier in lineage:
        standing = "whose work is done" if earlier.result else "whose work was not accepted, and is part of this patch"
        task = f"An earlier task, {standing}:\n{earlier.prompt}\n\nThe task that follows it up:\n{task}"
        if earlier.result:
            break
    return prompt.compose(job, task, "", context.upstream, ())


def _prepare_folder(folder: Path, draft: Draft) -> list[str]:
    """Returns what the reviewer must know of how the folder differs from the patched repository."""
    notes = []
    removed = remove_instructions_among(folder, draft.changed_files)
    if removed:
        notes.append(f"These were taken out of your folder, as they would instruct you: {listed(removed)}.")
    if len(draft.patch_to_review) > PATCH_CHARS:
        name = f"review-{secrets.token_hex(4)}.diff"
        (folder / name).write_bytes(draft.patch_to_review.encode())
        notes.append(f"The whole patch is in {name}, which is no part of it. Read the rest there.")
    return notes


def _add_step(context: AttemptContext, verdict: ReviewVerdict) -> None:
    text = f"{verdict.headline}. {verdict.summary}\n{as_list(verdict.objections)}".strip()
    running = context.running
    running.output.feed("review", f"{text}\n".encode())
    if running.steps:
        running.steps.add(Step("said", text), context.folder.cwd)
