"""A read-only job whose CLI has had its own sandbox lifted. Its agent can write, so what it writes is not kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from shunter_worker.attempt.confinement import is_sandboxed
from shunter_worker.attempt.context import AttemptContext

_WARNING = "The agent changed files in a read-only job, and the changes were discarded"


def discards_changes(context: AttemptContext) -> bool:
    """Whether the job is read-only, and its agent can write all the same."""
    can_write = context.settings.sandbox.mode == "container" and not is_sandboxed(context)
    return context.job.access == "read-only" and can_write


@contextmanager
def discarding_changes_if_read_only(context: AttemptContext) -> Iterator[None]:
    """Around the agent's run."""
    repository = context.repository
    if repository is None or not discards_changes(context):
        yield
        return
    before = repository.changes()  # the first reading is the one that the result gets
    yield
    if not context.outcome.failure and repository.checkout.changes().patch != before.patch:
        context.outcome = replace(context.outcome, warnings=(*context.outcome.warnings, _WARNING))
