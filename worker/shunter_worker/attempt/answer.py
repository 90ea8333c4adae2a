"""The stages that turn what the agent said into the job's result."""

from shunter.model.job import Result
from shunter_worker.attempt.budget import budget_warnings
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.masked_answer import check_masked_answer


def check_answer(context: AttemptContext) -> None:
    """Lets the job's kind accept or reject the answer, for example against a schema."""
    context.answer = context.kind.check(context.job, context.outcome, context.backend.type)
    check_masked_answer(context)


def build_result(context: AttemptContext) -> None:
    """Puts together what the caller gets, without the worker's secrets."""
    redactor = context.services.redactor
    answer = context.answer
    outcome = context.outcome

    patch = None
    base_commit = None
    changed_files: tuple[str, ...] = ()
    if context.repository:
        changes = context.repository.changes()
        patch = changes.patch
        changed_files = changes.files
        base_commit = context.repository.base_commit

    unmasked = [answer.text, answer.data]
    masked = redactor.mask_known_in_json(unmasked)
    text, data = masked

    warnings = [*outcome.warnings, *answer.warnings, *context.warnings]
    if context.repository:
        warnings += context.repository.changes().warnings
    if masked != unmasked:
        warnings.append("One of the worker's secrets was masked in the answer")
    warnings += budget_warnings(context)

    context.result = Result(
        text=text,
        data=data,
        backend=context.backend_name,
        patch=patch,
        base_commit=base_commit,
        changed_files=changed_files,
        artifacts=context.artifacts,
        sources=outcome.sources,
        session_id=outcome.session_id,
        warnings=tuple(redactor.mask_all(warning) for warning in warnings),
    )
