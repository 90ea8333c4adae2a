"""A job's hash in Redis, and the `Job` that it stands for.

The names are store format 1. Times are seconds since the epoch, on Redis's clock, and lists are joined by commas,
unless a line says otherwise. A field that does not apply is absent. Scripts write single fields, never the whole
hash, so a field that a later release added stays where it is.

Fixed at submit:
    id             the job's id
    kind           its kind, which also names its Celery task
    prompt         its prompt
    spec           JSON: the fields of `Job` that Lua never reads
    priority       0 to 9; the highest goes first
    created        when it was submitted, in microseconds; unique, so it orders lists and serves as their cursor
    lifetime       seconds from the end of its delay, or from an operator's retry, to its deadline
    key            its idempotency key, after its tenant and a tab if it has a tenant
    fingerprint    a hash of the request, to tell a repeat from another request with the same key
    flight         a hash of the request, under which identical requests share this job while it is unfinished
    after          the jobs that it comes after
    needs          whether "all" or "any" of those must succeed
    references     the jobs whose output it uses, or that it follows; it waits for them, but they need not succeed
    webhook_url    where to post the job when it ends
    tenant         its tenant
    lock           the name of its lock

Its place:
    state          its state
    ticket         a number that rises with every move; a Celery message that holds an older one is stale
    queue          its queue
    chain          the backends that it was asked to try
    route          those that it may still use, the preferred one first
    reviewing      while its work awaits a verdict: the review's chain. Attempts are then the reviewer's, and so is
                   `route`; the work itself is the part `draft`
    labels         the indexes that list it, one a line, except for that of its state
    not_before     when its delay ends
    deadline       when it expires, unless it is running
    queued         when it last became ready to run
    lane           while queued: the Celery list, one for each queue and priority, that its message went to
    reason         while waiting: what for, or the nearest reason that release 7963fd4 knows
    exact_reason   while waiting for a newer reason: TICKET:REASON; stale if the ticket is not the job's
    noted          the causes of waiting that its history has told of since its latest attempt, one a line
    wait_detail    the same in words; stale without `reason`
    wait_until     when the wait should end, or ""; stale without `reason`
    parked         the lines that it stands in, such as "closed:codex,full:claude"; while queued, its tenant's
    turn           while queued: its tenant's turn has been given to it, so it gives way to no other job
    called         while queued: the backend, or "tenant:NAME", whose free slot or probe is briefly reserved for it
    cancel         while running: the message of a cancel that its worker has yet to carry out
    base_commit    the commit that all of its attempts start from

Its attempts:
    attempts       how many have started
    round          how many of those came before the latest operator's retry; the policy ignores them
    attempt:N      JSON: the fields of `Attempt` N that are known at its start
    progress:N     JSON: those that its worker has reported since, such as its usage so far; gone once it has ended
    outcome:N      JSON: the rest, once it has ended
    last_step:N    the number of its last stored step; absent if its steps are the lines of its log
    backend        the backend of the latest attempt
    started        when the latest attempt started
    retries        how many times in a row it has been retried on that backend, for Celery's header
    lease          while running: the token whose holder alone may record the outcome
    trying         the faults of its host that the latest attempt tries again, one need a line
    recorded       the token that last recorded one, so that a repeated call can be recognised
    strays         the silent workers on which an agent of the job may still run, one a line
    said           each backend's latest error, in words, for the error of a job that then expires

Its approvals and its publication:
    approval       the steps, "start" and "publish", that need an operator's approval
    approved       those that have had it
    awaits         while waiting for approval: for which step; stale otherwise
    awaits_since   while it or a job that it waits for does so: since when, to put the deadline off by as long
    outbox         once it has been aimed at a branch: its repository, as the lines of publications name it
    publication    JSON: its `Publication`, without what follows from other fields
    publishing     once its work is done: "owed", or "empty" if it changed nothing. It then has a `result` in any
                   state, never runs an agent again, and while it waits, `lease` is that of a try at publishing
    publication_tries  how many of those have started

Its end:
    ended          when it ended
    result         JSON: its `Result`
    error          JSON: its `Failure`; one that Lua wrote has only a category and a message
    acknowledged_ticket  the ticket of the failure that was last acknowledged; stale if it is not the job's
    acknowledged_by      who acknowledged that one
    acknowledged_at      when
    webhook        JSON: its `Delivery`, without the URL
    webhook_event  the ticket of the ending that the webhook tells of

Its bulk:
    part:NAME      a named part that is in Redis, and when it leaves (see parts.py)
    archived:NAME  the reference of the object that holds `log:N`, `part:NAME` or the field NAME; such a field then
                   holds only a stand-in, so `prompt`, `spec`, `result` and `outcome:N` must never be written again
    locations      the archives that may hold objects of it
    moves          the number of its latest move to the archive, which alone may be committed
    move_due       while in line for a move: since when
    move_tries     how many claims of that move have been made, and not given up
    move_again     more fell due during the move that is under way
    untidy         the archive may hold objects of it that no `archived:` field points to
    needed_scan    how far a removal has got in looking through its dependents

Its history:
    events         how many lines it has
    event:N        JSON: line N, as [time, event, detail]
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from shunter.model.failures import Category, Failure
from shunter.model.job import Job
from shunter.model.publication import own_branch
from shunter.model.summary import JobSummary
from shunter.text import preview

Fields = Mapping[str, str]
"""A job's hash."""

PREVIEW_CHARS = 160
"""How much of a prompt a list can show."""
SUMMARY_FIELDS = (
    *("id", "kind", "state", "queue", "priority", "chain", "key", "cancel", "created", "deadline", "ended"),
    *("attempts", "events", "ticket", "reason", "exact_reason", "wait_detail", "wait_until"),
    *("error", "webhook_url", "webhook", "publication", "publishing", "publication_tries"),
    *("acknowledged_ticket", "acknowledged_by", "acknowledged_at"),
)
"""The small fields of the hash that `to_summary` reads."""
_PUBLICATION_STATES = {"succeeded": "published", "failed": "failed", "cancelled": "cancelled"}


def to_fields(reply: Sequence[str]) -> Fields:
    """A hash, from the alternating names and values that a script returns."""
    return dict(zip(reply[::2], reply[1::2], strict=True))


def to_failure(stored: str) -> Failure:
    """A failure from its JSON. What Lua left out is filled in from the category."""
    fields = json.loads(stored)
    usual = Failure.of(Category.from_stored(fields["category"]), fields["message"])
    return Failure.model_validate({"hint": usual.hint, "retryable": usual.retryable, **fields})


def to_job(fields: Fields) -> Job:
    """The job that a hash stands for.

    Unknown fields inside its JSON values are shown. Unknown fields of the hash itself are not: like `lease`, they
    may be bookkeeping that is no caller's business.
    """
    attempt_numbers = range(1, int(fields["attempts"]) + 1)
    event_numbers = range(1, int(fields["events"]) + 1)
    job: dict[str, Any] = {
        **_shared_with_summary(fields),
        "prompt": fields["prompt"],
        "base_commit": fields.get("base_commit"),
        "attempts": [_attempt(fields, number) for number in attempt_numbers],
        "history": [_event(fields, number) for number in event_numbers],
    }
    if "result" in fields:
        job["result"] = json.loads(fields["result"])
    return Job.model_validate(job)


def to_summary(fields: Fields) -> JobSummary:
    """The summary that a record from `summaries.lua` stands for."""
    attempt_count = int(fields["attempts"])
    summary = {
        **_shared_with_summary(fields),
        "prompt_preview": preview(fields["prompt"], PREVIEW_CHARS),
        "attempt_count": attempt_count,
        "history_length": fields["events"],
        "archived": any(name.startswith("archived:") and not name.startswith("archived:log:") for name in fields),
    }
    if attempt_count:
        summary["backend"] = _attempt(fields, attempt_count)["backend"]
    return JobSummary.model_validate(summary)


def archived_fields(fields: Fields) -> dict[str, str]:
    """The fields of the hash that hold only a stand-in, each with the reference of its original."""
    found = {}
    for name, reference in fields.items():
        family, _, archived = name.partition(":")
        if family == "archived" and archived in fields:
            found[archived] = reference
    return found


def _shared_with_summary(fields: Fields) -> dict[str, Any]:
    job: dict[str, Any] = {
        **json.loads(fields["spec"]),
        "id": fields["id"],
        "kind": fields["kind"],
        "state": fields["state"],
        "queue": fields["queue"],
        "priority": fields["priority"],
        "chain": fields["chain"].split(","),
        "cancel_requested": "cancel" in fields,
        "created_at": int(fields["created"]) / 1e6,
        "deadline_at": fields["deadline"],
        "ended_at": fields.get("ended"),
    }
    if "key" in fields:
        job["idempotency_key"] = fields["key"].rpartition("\t")[2]
    if "after" in fields:
        job["after"] = fields["after"].split(",")
        job["needs"] = fields["needs"]
    if "reason" in fields:
        job["waiting"] = _waiting(fields)
    if "error" in fields:
        job["error"] = to_failure(fields["error"])
    if "acknowledged_ticket" in fields and fields["acknowledged_ticket"] == fields["ticket"]:
        job["acknowledged_by"] = fields["acknowledged_by"]
        job["acknowledged_at"] = fields["acknowledged_at"]
    if "webhook_url" in fields:
        delivery = json.loads(fields.get("webhook", "{}"))
        job["webhook"] = {"url": fields["webhook_url"], **delivery}
    if "publishing" in fields:
        job["publication"] = _publication(fields)
    return job


def _publication(fields: Fields) -> dict[str, Any]:
    """Its state follows from the job's, so it is right even if an earlier release has cancelled or retried the job."""
    publication: dict[str, Any] = json.loads(fields["publication"])
    publication["attempts"] = fields.get("publication_tries", 0)
    if fields["publishing"] == "empty":
        publication["state"] = "empty"
        publication["detail"] = "The job changed nothing, so nothing was published"
        if publication["branch"] == own_branch(fields["id"]):
            del publication["branch"]
    elif fields["state"] in _PUBLICATION_STATES:
        publication["state"] = _PUBLICATION_STATES[fields["state"]]
    elif fields.get("wait_until"):
        publication["next_attempt_at"] = fields["wait_until"]
    return publication


def _waiting(fields: Fields) -> dict[str, str]:
    waiting = {"reason": fields["reason"], "detail": fields.get("wait_detail", "")}
    ticket, _, exact_reason = fields.get("exact_reason", "").partition(":")
    if ticket == fields.get("ticket"):
        waiting["reason"] = exact_reason
    if fields.get("wait_until"):
        waiting["until"] = fields["wait_until"]
    return waiting


def _attempt(fields: Fields, number: int) -> dict[str, Any]:
    start = json.loads(fields[f"attempt:{number}"])
    progress = json.loads(fields.get(f"progress:{number}", "{}"))
    outcome = json.loads(fields.get(f"outcome:{number}", "{}"))
    return {"number": number, **start, **progress, **outcome}


def _event(fields: Fields, number: int) -> dict[str, str]:
    at, event, detail, *_added_later = json.loads(fields[f"event:{number}"])
    return {"at": at, "event": event, "detail": detail}
