"""What a test can script, and the result or the failure that it stands for. Pure."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from fnmatch import fnmatchcase
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json

from shunter.json_schema.model_rules import check
from shunter.json_schema.validation import faults
from shunter.model.attempt import Usage
from shunter.model.failures import Category, Failure
from shunter.model.job import Job, Result, Source

BASE_COMMIT = "0" * 40
"""Stands for every commit, since the fake reads no repository."""

# A rename has no `---` line, and a patch that was not made by git has no other.
_PATHS_IN_PATCH = re.compile(r"^(?:diff --git a/.+ b/|--- a/|\+\+\+ b/|rename from )([^\t\n]+)", re.MULTILINE)
_FENCED = re.compile(r"^```(?:json)?\s*\n(.*?)^```", re.DOTALL | re.MULTILINE)


class _Pending(Enum):
    PENDING = "pending"


PENDING = _Pending.PENDING
"""The answer that leaves a job running, until it is cancelled or `FakeClient.finish` answers it."""


@dataclass(frozen=True)
class Reply:
    """An answer, with whatever else the attempt is to produce."""

    answer: Any = "ok"
    """Text, a JSON value or pydantic model, or a `Failure` or its `Category`."""
    patch: str | None = None
    """For a job with a repository: what the agent changed, as `git diff` prints it."""
    artifacts: Mapping[str, str | bytes] = field(default_factory=dict)
    """Files that the agent wrote, by path. Those that match the job's `artifacts` are kept."""
    sources: Sequence[tuple[str, str]] = ()
    """For a search: the title and the address of each page."""
    log: str | None = None
    """What the agent printed, of which each line is a step. By default, the answer."""
    input_tokens: int = 0
    """What the attempt sent to the model."""
    output_tokens: int = 0
    """What the model wrote."""
    cost_usd: float | None = None
    """What the attempt cost."""


_Scripted = str | float | dict[str, Any] | list[Any] | BaseModel | Reply | _Pending
Answer = _Scripted | Callable[[Job], _Scripted]
"""What a job gets, or a function from the job to that."""


@dataclass(frozen=True)
class Outcome:
    """How a scripted attempt ends."""

    end: Result | Failure
    log: str = ""
    usage: Usage | None = None
    artifacts: Mapping[str, bytes] = field(default_factory=dict)


def outcome_of(job: Job, scripted: Any, backend_type: str) -> Outcome:
    """Judges a scripted answer as a worker would. Raises `TypeError` for one that no agent could give."""
    reply = scripted if isinstance(scripted, Reply) else Reply(scripted)
    usage = None
    if reply.input_tokens or reply.output_tokens or reply.cost_usd is not None:
        usage = Usage(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens, cost_usd=reply.cost_usd)

    answer = reply.answer
    if isinstance(answer, Category):
        answer = Failure.of(answer, f"A scripted failure: {answer}")
    if isinstance(answer, Failure):
        return Outcome(answer, reply.log or "", usage)
    text = _as_text(answer)
    log = text if reply.log is None else reply.log
    end = _judged(job, reply, text, backend_type)
    if isinstance(end, Failure):
        return Outcome(end, log, usage)
    artifacts, warnings = _kept(job.artifacts, reply.artifacts)
    result = end.model_copy(update={"artifacts": tuple(sorted(artifacts)), "warnings": (*end.warnings, *warnings)})
    return Outcome(result, log, usage, artifacts)


def _kept(patterns: Sequence[str], written: Mapping[str, str | bytes]) -> tuple[dict[str, bytes], list[str]]:
    """The files that match, and a warning for each pattern that none does."""
    kept = {}
    warnings = []
    for pattern in patterns:
        paths = [path for path in written if _matches(path.split("/"), pattern.split("/"))]
        if not paths:
            warnings.append(f"No file matches the artifact pattern {pattern}")
        for path in paths:
            content = written[path]
            kept[path] = content.encode() if isinstance(content, str) else content
    return kept, warnings


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """`**` stands for any number of folders, and a folder that matches brings all that is in it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(names[skipped:], pattern[1:]) for skipped in range(len(names)))
    return bool(names) and fnmatchcase(names[0], pattern[0]) and _matches(names[1:], pattern[1:])


def _as_text(answer: Any) -> str:
    if isinstance(answer, str):
        return answer
    wrong = TypeError(f"A scripted answer is text, JSON, a Reply, a Failure or PENDING, not {type(answer).__name__}")
    if answer is None or answer is PENDING:  # None is most likely a forgotten `return`
        raise wrong
    try:
        return to_json(answer, by_alias=True).decode()
    except PydanticSerializationError:
        raise wrong from None


def _judged(job: Job, reply: Reply, text: str, backend_type: str) -> Result | Failure:
    if reply.patch and not job.repo:
        raise TypeError(f"A patch was scripted for job {job.id}, which has no repository")
    if not text.strip():
        return Failure.of(Category.EMPTY_OUTPUT, "Empty response")

    fields: dict[str, Any] = {"text": text.strip(), "backend": job.attempts[-1].backend}
    if job.kind == "tracker" or job.json_schema is not None:
        try:
            fields |= _structured(job, text, backend_type)
        except ValueError as error:
            return Failure.of(Category.INVALID_OUTPUT, str(error))
    if job.require_changes and job.repo and not reply.patch:
        return Failure.of(Category.VERIFY_FAILED, "The agent changed nothing, and the job requires changes")
    if job.repo:
        fields["patch"] = reply.patch or ""
        fields["base_commit"] = BASE_COMMIT
        fields["changed_files"] = sorted(set(_PATHS_IN_PATCH.findall(fields["patch"])))
    return Result(**fields, sources=tuple(Source(title=title, url=url) for title, url in reply.sources))


def _structured(job: Job, text: str, backend_type: str) -> dict[str, Any]:
    """The fields of the result that come from its JSON. Raises `ValueError` if that is not valid."""
    fenced = _FENCED.search(text)
    try:
        value = json.loads(fenced[1] if fenced else text)
    except ValueError:
        raise ValueError("The answer holds no JSON") from None
    if job.json_schema is None:
        return _tracker(job, value, backend_type)
    found = faults(value, job.json_schema, "pydantic" if job.pydantic_rules else "ecma")
    if job.pydantic_rules and not found:
        found = check.faults(value, job.pydantic_rules)
    if found:
        raise ValueError(f"The answer does not match the schema: {'; '.join(found)}")
    unchecked = check.gaps(job.pydantic_rules) if job.pydantic_rules else []
    return {"data": value, "warnings": (*job.warnings, *unchecked)}


def _tracker(job: Job, plan: Any, backend_type: str) -> dict[str, Any]:
    from shunter.tracker import InvalidTracker, complete

    try:
        tracker = complete(
            plan,
            source=job.input["prd_source"],
            prd_hash=job.input["prd_hash"],
            context=job.input.get("project_context") or {},
            created_by=backend_type,
            now=job.attempts[-1].started_at,
        )
    except InvalidTracker as error:
        raise ValueError(f"The answer is not a valid tracker: {'; '.join(error.faults)}") from None
    return {"text": tracker.to_json(), "data": tracker.model_dump(mode="json")}
