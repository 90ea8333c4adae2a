"""The body of a build's pull request. Each feature's commit has its task, and more of what its agent said."""

from collections.abc import Sequence

from shunter.model.build import PlannedFeature
from shunter.model.job import Job
from shunter.text import counted
from shunter_worker.publishing import description, inert

_FEATURES_CHARS = 24_000
_MISSING_CHARS = 3_000
# No forge shows these. A later run replaces what lies between them, and leaves what people have written around it.
_START = "<!-- Shunter rewrites the text from here -->"
_END = "<!-- to here when the build runs again -->"


def body(job: Job, features: Sequence[Job], missing: Sequence[PlannedFeature]) -> str:
    """`job` is the build's last, and `features` are the jobs whose work it merged."""
    assert job.result  # it is published only with one
    sections = {}
    if missing:
        names = "\n".join(f"{feature.id}: {feature.name}" for feature in missing)
        sections["Missing"] = f"Not built:\n\n{inert.code_block(names, _MISSING_CHARS)}"
    accounts = "\n\n".join(_account(feature) for feature in features)
    sections["What was asked"] = (
        f"{counted(len(features), 'feature')}:\n\n{inert.code_block(accounts, _FEATURES_CHARS)}"
    )
    for heading, write in description.SECTIONS:
        sections.setdefault(heading, write(job, job.result))
    usages = [attempt.usage for each in (*features, job) for attempt in each.attempts if attempt.usage]
    sections["Backend and cost"] = f"Shunter build {job.batch}. {description.cost(usages)}"
    parts = [f"### {heading}\n\n{text}" for heading, text in sections.items() if text]
    return "\n\n".join([_START, *parts, _END])


def brought_up_to_date(present: str, new: str) -> str | None:
    """The `present` body, with a `new` one in place of an earlier run's. None if a person has removed the marks.

    The outermost marks count, since an agent's words may imitate them.
    """
    before, start, rest = present.partition(_START)
    _, end, after = rest.rpartition(_END)
    if not (start and end):
        return None
    return before + new + after


def _account(feature: Job) -> str:
    assert feature.result  # only jobs that succeeded are merged
    warnings = [f"Warning: {warning}" for warning in feature.result.warnings]
    return "\n  ".join([description.title(feature), *description.outcome(feature, feature.result), *warnings])
