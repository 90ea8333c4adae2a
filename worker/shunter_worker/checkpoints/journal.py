"""Keeping, from a run's steps, what another agent would need to know of it."""

from shunter.text import preview
from shunter_worker.backends.steps import Step
from shunter_worker.checkpoints.checkpoint import Journal
from shunter_worker.redaction import Redactor

_MOST_LINES = 40
_LINE_CHARS = 200
_MASKED_CHARS = 8192  # far more than is shown, so that no secret is cut before it is masked
_MOST_SOURCES = 200


def after_step(journal: Journal, step: Step, redactor: Redactor) -> Journal:
    """The journal with that step, if it is something that the agent said or finished."""
    is_work = step.is_tool or step.type == "said"
    if not is_work or step.phase != "ended" or not step.text.strip():
        return journal
    line = f"{step.type}: {preview(redactor.mask_all(step.text[:_MASKED_CHARS]), _LINE_CHARS)}"
    if step.error is not None:
        line += " (failed)"
    lines = (*journal.lines, line)
    excess = max(0, len(lines) - _MOST_LINES)
    has_searched = step.type == "searched" and step.error is None
    return Journal(
        lines=lines[excess:],
        omitted=journal.omitted + excess,
        searches=journal.searches + has_searched,
        sources=(*journal.sources, *step.sources)[:_MOST_SOURCES],
    )
