"""Whether a conversation is worth going on with. Everything here is pure."""

import re
from collections.abc import Sequence

from shunter.model.attempt import Attempt
from shunter.model.failures import Category
from shunter_worker.backends.base import AgentOutcome
from shunter_worker.checkpoints.checkpoint import Manifest

_MOST_FRUITLESS_ATTEMPTS = 2
# These come from the account, the worker or an operator, whatever the conversation holds.
_NOT_THE_SESSIONS = {
    Category.RATE_LIMIT,
    Category.QUOTA,
    Category.AUTH,
    Category.INTERRUPTED,
    Category.CANCELLED,
    Category.EXPIRED,
    Category.WORKSPACE,
}
# An operator who retries a job after one of these wants other work, not the rest of the same.
_UNWANTED_WORK = {
    Category.CANCELLED,
    Category.REFUSED,
    Category.EMPTY_OUTPUT,
    Category.INVALID_OUTPUT,
    Category.TRUNCATED_OUTPUT,
    Category.VERIFY_FAILED,
}
_UNEXPLAINED = (Category.UNKNOWN, Category.CRASHED)


def why_work_is_unwanted(manifest: Manifest, attempts: Sequence[Attempt], round_start: int) -> str | None:
    """Why neither the session nor the files should be used.

    `attempts` are all of the job's that have ended. The first `round_start` came before an operator's latest retry.
    """
    if manifest.attempt > round_start:
        return None
    failure = attempts[manifest.attempt - 1].error
    if failure and failure.category in _UNWANTED_WORK:
        return f"an operator retried the job, and attempt {manifest.attempt} had ended as {failure.category}"
    return None


def why_session_is_spent(manifest: Manifest, attempts: Sequence[Attempt]) -> str | None:
    """Why the conversation should not go on, although its files may."""
    if manifest.session is None:
        return "the checkpoint has no session"
    fruitless = 0
    for attempt in attempts[manifest.advanced_in - 1 :]:
        failure = attempt.error
        saved_or_resumed_it = manifest.attempt in (attempt.number, attempt.resumed_from)
        is_in_session = saved_or_resumed_it or attempt.session_id == manifest.session.id
        if failure is None or failure.excused or not is_in_session:
            continue
        if failure.category is Category.CONTEXT_OVERFLOW:
            return "the session overflowed its context"
        if attempt.number > manifest.advanced_in and failure.category not in _NOT_THE_SESSIONS:
            fruitless += 1
    if fruitless >= _MOST_FRUITLESS_ATTEMPTS:
        return "the session has failed twice without progress"
    return None


def why_refused(outcome: AgentOutcome, exit_code: int | None, stderr: str, refusal: str) -> str | None:
    """Why a resumed run ended before any model worked, if a new conversation might fare better.

    `refusal` is the adapter's pattern for its CLI's own words.
    """
    failure = outcome.failure
    was_paid = outcome.usage is not None and outcome.usage.total_tokens > 0
    if failure is None or was_paid or exit_code is None or not 0 <= exit_code < 126:  # killed, or never started
        return None
    if failure.category is Category.CONTEXT_OVERFLOW:
        return "the session overflowed its context"
    never_opened = outcome.session_id is None and failure.category in _UNEXPLAINED
    # A provider's objection to a history, such as to another account's signature, reads as a bad request.
    if never_opened or failure.category is Category.CONFIG or re.search(refusal, f"{failure.message}\n{stderr}"):
        return f"the session was refused ({failure.message})"
    return None
