"""What a reviewer reads: a pull request's title and body, and a commit's message.

Whatever a caller, an agent or a repository wrote goes through `inert`. The limits add up to less than the 65,536
characters that GitHub allows a body.
"""

import re
import textwrap
from collections.abc import Callable

from shunter.model.attempt import Usage
from shunter.model.job import Job, Result
from shunter.text import counted, span
from shunter_worker.publishing import inert

_TITLE_CHARS = 72
_PROSE_CHARS = 12_000
_LIST_CHARS = 6_000
_COMMIT_PROSE_CHARS = 2_000


def title(job: Job) -> str:
    """The first line of the prompt that has words, without the marks of a heading."""
    for line in job.prompt.splitlines():
        if re.search(r"\w", line):
            return inert.one_line(re.sub(r"^#+ ", "", line), _TITLE_CHARS)
    return f"Shunter job {job.id}"


def body(job: Job, result: Result) -> str:
    """Markdown, with a section for each of `SECTIONS` that has something to say."""
    parts = []
    for heading, write in SECTIONS:
        text = write(job, result)
        if text:
            parts.append(f"### {heading}\n\n{text}")
    return "\n\n".join(parts) + "\n"


def commit_message(job: Job, result: Result) -> str:
    """It stands alone, since a follow-up or a bare branch has no description of its own."""
    subject = title(job)
    paragraphs = [subject]
    if inert.defused(job.prompt.strip()) != subject:
        paragraphs.append(_quoted("Asked", job.prompt))
    paragraphs.append(_quoted("The agent said", result.text))
    paragraphs.append(_quoted("Warnings", "\n".join(_all_warnings(job, result))))
    paragraphs.append("\n".join(outcome(job, result)))
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def outcome(job: Job, result: Result) -> list[str]:
    """A line for each check of the work, and one for what it cost."""
    return [line for line in (_approval(job), _verify(job, result), _run(job, result)) if line]


def _quoted(heading: str, text: str) -> str:
    """Indented, so that git takes no line of it for a trailer or a comment."""
    if not text.strip():
        return ""
    return f"{heading}:\n{textwrap.indent(inert.shortened(text, _COMMIT_PROSE_CHARS), '    ')}"


def _asked(job: Job, result: Result) -> str:
    return inert.code_block(job.prompt, _PROSE_CHARS)


def _changed(job: Job, result: Result) -> str:
    names = "\n".join(result.changed_files)
    parts = [f"{counted(result.changed_file_count, 'file')}:", inert.code_block(names, _LIST_CHARS)]
    if result.text.strip():
        parts += ["The agent said:", inert.code_block(result.text, _PROSE_CHARS)]
    return "\n\n".join(parts)


def _verify(job: Job, result: Result) -> str:
    """The command itself is not shown: it is the worker's setting, and may hold a secret."""
    runs = [check for check in job.authors_attempts[-1].checks if check.name == "verify"]
    if not runs:
        return "Not verified: the repository has no verify command."
    return f"The repository's verify command passed in {span(runs[-1].seconds)}."


def _approval(job: Job) -> str:
    if not job.verdicts:
        return ""
    reviewer = inert.defused(job.attempts[-1].backend)
    return f"A second agent, on the backend {reviewer}, approved the patch in round {job.verdicts[-1].round}."


def _review(job: Job, result: Result) -> str:
    """The latest verdict comes first, so that it is not the one to be cut."""
    if not job.verdicts:
        return ""
    lines = []
    for verdict in reversed(job.verdicts):
        lines.append(f"{verdict.headline}. {verdict.summary}".rstrip())
        lines += [f"- {objection}" for objection in verdict.objections]
    verdicts = inert.code_block("\n".join(lines), _LIST_CHARS)
    return f"{_approval(job)}\n\n{verdicts}"


def _warnings(job: Job, result: Result) -> str:
    warnings = _all_warnings(job, result)
    if not warnings:
        return ""
    return inert.code_block("\n".join(warnings), _LIST_CHARS)


def _all_warnings(job: Job, result: Result) -> tuple[str, ...]:
    return (*job.warnings, *result.warnings)


def _run(job: Job, result: Result) -> str:
    usages = [attempt.usage for attempt in job.attempts if attempt.usage]
    tokens = sum(usage.total_tokens for usage in usages)
    effort = counted(len(job.attempts), "attempt")
    if tokens:
        effort += f" and {counted(tokens, 'token')}"
    return f"Shunter job {job.id}, by the backend {inert.defused(result.backend)}, took {effort}. {cost(usages)}"


def cost(usages: list[Usage]) -> str:
    """A sentence on what these attempts cost together."""
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    if not costs:
        return "Its cost was not reported."
    dollars = sum(costs)
    amount = f"${dollars:.2f}" if dollars >= 0.01 else f"${dollars:.4f}"
    if len(costs) < len(usages) or any(usage.estimated for usage in usages):
        return f"It cost at least {amount}."
    return f"It cost {amount}."


SECTIONS: tuple[tuple[str, Callable[[Job, Result], str]], ...] = (
    ("What was asked", _asked),
    ("What changed", _changed),
    ("Verify", _verify),
    ("Review", _review),
    ("Warnings", _warnings),
    ("Backend and cost", _run),
)
"""Each heading of the body, in order, with what writes its Markdown."""
