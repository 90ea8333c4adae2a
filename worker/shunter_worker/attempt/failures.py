"""From whatever a stage raised to a classified failure that is safe to store."""

import structlog

from shunter.errors import ArchiveDamaged, StoreUnavailable
from shunter.model.failures import Category, Failure, naming_backend
from shunter.text import preview
from shunter_worker.attempt.budget import uncounted_spending
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.rejection import Rejected
from shunter_worker.sandbox.needs import UnusableSettings
from shunter_worker.workspace import WorkspaceError

log = structlog.get_logger()

_NOTES_QUOTED = 3


def note_failure(context: AttemptContext, error: Exception) -> None:
    """Sets the context's failure and its warnings, and the feedback for the next attempt if there is any."""
    failure = _classify(context, error)
    message = failure.message
    if context.why_no_patch:
        if context.why_no_patch != message:
            message = f"{message.rstrip('.')}. {context.why_no_patch}"
        context.why_no_patch = _storable(context, context.why_no_patch)
    for note in context.network_notes[-_NOTES_QUOTED:]:
        message = f"{message.rstrip('.')}. {note}"
    hint = naming_backend(failure.hint, context.backend_name)
    context.failure = failure.model_copy(update={"message": _storable(context, message), "hint": hint})
    of_patch = context.repository.warnings if context.repository else ()
    warnings = dict.fromkeys([*context.outcome.warnings, *context.warnings, *of_patch, *uncounted_spending(context)])
    context.attempt_warnings = tuple(_storable(context, warning) for warning in warnings)
    if isinstance(error, Rejected) and error.feedback:
        context.feedback = _storable(context, error.feedback)


def _classify(context: AttemptContext, error: Exception) -> Failure:
    if isinstance(error, Rejected):
        return error.failure
    if isinstance(error, WorkspaceError):
        # Stopping an attempt kills its git, and then git's complaint is not the cause.
        return context.running.stop_reason() or error.failure
    if isinstance(error, StoreUnavailable):
        return Failure.of(Category.INTERRUPTED, error.message, hint=error.hint)
    if isinstance(error, ArchiveDamaged):
        return Failure.of(Category.CONFIG, error.message, hint=error.hint)
    if isinstance(error, UnusableSettings):
        return Failure.of(Category.CONFIG, str(error), host_fault="backend")
    if isinstance(error, OSError):
        return Failure.of(Category.WORKSPACE, f"The worker cannot use its disk: {error}", retryable=True)
    log.error("attempt_crashed", exc_info=error)
    message = f"Shunter itself failed: {type(error).__name__}: {preview(str(error))}"
    return Failure.of(Category.UNKNOWN, message, hint="The worker's log has the traceback. Please report it.")


def _storable(context: AttemptContext, text: str) -> str:
    """The text without secrets, and without lone surrogates, which cannot be written as UTF-8."""
    encodable = text.encode(errors="replace").decode()
    return context.services.redactor.mask_all(encodable)
