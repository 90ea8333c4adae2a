"""A read-only job whose CLI has had its own sandbox lifted. Its agent can write, so what it writes is not kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from shunter_worker.attempt.confinement import is_sandboxed
from shunter_worker.attempt.context import AttemptContext

_WARNING = "The agent changed files in a read-only job, and the changes were discarded"


@contextmanager
def discarding_changes_if_read_only(context: AttemptContext) -> Iterator[None]:
    """Around the agent's run."""
    repository = context.repository
    can_write = context.settings.sandbox.mode == "container" and not is_sandboxed(context)
    if repository is None or context.job.access != "read-only" or not can_write:
        yield
        return
    before = repository.changes()  # the first reading is the one that the result gets
    yield
    if not context.outcome.failure and repository.checkout.changes().patch != before.patch:
        context.outcome = replace(context.outcome, warnings=(*context.outcome.warnings, _WARNING))
