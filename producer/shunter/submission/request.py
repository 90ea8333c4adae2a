"""What a caller may ask for. Every entry point builds a `JobRequest`, so they all validate alike.

A job option is declared once, as a field of `JobRequest`. Its flag, its place in the API's bodies and its place in
the stored job follow from that. Type checkers need it again in `JobOptions` and `Job`; tests keep those in step.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Self, TypedDict

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo

from shunter.errors import InvalidInput, describe, did_you_mean, unknown_name
from shunter.json_schema.vetting import schema_of
from shunter.model.bounds import AtMost, BoundedRequest, Instructions, ShortText
from shunter.model.job import EFFORTS, Access, Effort
from shunter.model.publication import ApprovalStep, PublishAs
from shunter.settings.values import POLICIES, YEAR_SECONDS, Chain, Name
from shunter.submission.files import Files, Metadata, Patterns
from shunter.submission.option import OneOrMany, Option
from shunter.submission.review import AskedReview, ReviewOptions
from shunter.text import alternatives


def _timedelta_as_seconds(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value


def _check_printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line without control characters")
    return text


def _check_not_a_flag(text: str) -> str:
    if not re.fullmatch(r"[^\s-]\S*", text):
        raise ValueError("must not be blank, start with '-' or hold spaces")
    return text


Line = Annotated[str, StringConstraints(min_length=1, max_length=256), AfterValidator(_check_printable)]
"""Short text that is safe in a label, a log or a table."""
Word = Annotated[Line, AfterValidator(_check_not_a_flag)]
"""Text that becomes an argument of git or of an agent's CLI, which must not take it for a flag."""
Duration = Annotated[float, Field(gt=0, le=YEAR_SECONDS), BeforeValidator(_timedelta_as_seconds)]
"""Seconds, or a `timedelta`."""

_Delay = Annotated[float, Field(ge=0, le=YEAR_SECONDS), BeforeValidator(_timedelta_as_seconds)]
_Priority = Annotated[int, Field(ge=0, le=9)]
_Tags = Annotated[tuple[Line, ...], AtMost(32), OneOrMany]
_JobIds = Annotated[tuple[Line, ...], AtMost(256), OneOrMany]
_Repo = Annotated[str, StringConstraints(min_length=1, max_length=4096), AfterValidator(_check_printable)]
_Url = Annotated[str, StringConstraints(max_length=2048), AfterValidator(_check_printable)]
# Its size and depth are settings, which `Intake` checks. No schema within them has nearly this many keywords.
_Schema = Annotated[dict[str, Any], AtMost(100_000)]
_Tokens = Annotated[int, Field(gt=0, le=10**12)]
_Dollars = Annotated[float, Field(gt=0, le=10**9)]


class JobRequest(BoundedRequest):
    """The arguments of `Client.submit`, a row of a job file, and the body of `POST /v1/jobs`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    prompt: str = Field(description="What the agent is asked to do.")

    # `--help` lists the options in this order.

    # Who answers, and in what form
    chain: Annotated[Chain | None, Option("Backends to try, in order.", form="text", metavar="A,B", copied=False)] = (
        None
    )
    policy: Annotated[ShortText | None, Option(f"{alternatives(POLICIES)}.", copied=False)] = None
    model: Annotated[
        Word | None,
        Option(
            "The model of the chain's first backend.",
            flag_help="A backend's model; the first one's if unnamed.",
            metavar="[BACKEND=]MODEL",
            form="first_model",
            copied=False,
        ),
    ] = None
    models: Annotated[
        dict[Line, Word],
        AtMost(32),
        Option("Models, by the name of their backend.", flag="model", form="named_models", copied=False),
    ] = Field(default={})
    instructions: Annotated[Instructions | None, Option("Added to the agent's system prompt.")] = None
    effort: Annotated[Effort | None, Option(f"How hard the model thinks: {alternatives(EFFORTS)}.")] = None
    # The field has another name because `BaseModel` has a method `schema`.
    json_schema: Annotated[
        _Schema | None, Option("A JSON Schema for the answer.", form="schema_file", copied=False)
    ] = Field(default=None, alias="schema")

    # What the agent works on
    access: Annotated[Access | None, Option("read-only (the default), edit or unsafe.")] = None
    sandbox: Annotated[bool, Option("Run in a bubblewrap sandbox, or not at all.")] = False
    repo: Annotated[
        _Repo | None, Option("A repository from the workers' settings; with no Redis URL, also a path.")
    ] = None
    ref: Annotated[Word | None, Option("The branch, tag or commit to start from.")] = None
    files: Annotated[
        Files,
        Option(
            "Files for the agent's folder, by path. They stay out of the patch.",
            flag_help="A file or a folder to give the agent. Repeatable.",
            metavar="[NAME=]PATH",
            form="files",
            copied=False,
        ),
    ] = Field(default={})
    require_changes: Annotated[bool, Option("Fail an attempt that changes nothing. Implies edit access.")] = False
    merge: Annotated[
        bool, Option("Start from the merged patches of the jobs in `after`. Implies edit access.", copied=False)
    ] = False

    # What becomes of its work
    artifacts: Annotated[Patterns, Option("Keep the files that match. Implies edit access.", metavar="PATTERN")] = ()
    review: Annotated[
        AskedReview, Option("A second agent must approve the patch. Implies edit access.", form="switch_or_table")
    ] = None
    publish: Annotated[
        PublishAs | None, Option("branch, or pr for a branch with a pull request. Implies edit access.")
    ] = None
    approval: Annotated[ApprovalStep | None, Option("start or publish: the step that waits for an operator.")] = None

    # Whether, where and when it runs
    idempotency_key: Annotated[Line | None, Option("The same key gives the same job.", copied=False)] = None
    priority: Annotated[_Priority, Option("0 to 9; higher runs first, and 5 is the default.", copied=False)] = 5
    queue: Annotated[Name | None, Option("A named queue.", copied=False)] = None
    delay: Annotated[_Delay, Option("Start no sooner than this.", form="duration", copied=False)] = 0
    timeout: Annotated[
        Duration | None, Option("The longest that one attempt may run.", form="duration", stored_as="timeout_seconds")
    ] = None
    deadline: Annotated[
        Duration | AwareDatetime | None,
        Option("Give up after this long, or at this ISO time.", form="time_or_duration", copied=False),
    ] = None

    # What becomes of its work if an attempt fails
    resume: Annotated[bool, Option("Go on from a checkpoint when the same CLI tries again. On by default.")] = True
    handover: Annotated[bool, Option("Start a fallback from the checkpoint's files and a note.")] = False

    # How it relates to other jobs
    tags: Annotated[_Tags, Option("A label to filter and sum by.", flag="tag", copied=False)] = ()
    after: Annotated[_JobIds, Option("Run once this job succeeds.", metavar="ID", copied=False)] = ()
    lock: Annotated[Line | None, Option("Jobs with the same lock run one at a time, in order.", metavar="NAME")] = None
    agent: Annotated[ShortText | None, Option("A team agent, whose instructions and chain apply.", copied=False)] = None
    team: Annotated[Name | None, Option("The team that the agent's output belongs to.", copied=False)] = None

    # What it may cost, and who is told of its end
    tenant: Annotated[Name | None, Option("Who pays: the tenant whose share and limits apply.")] = None
    max_tokens: Annotated[_Tokens | None, Option("A cap over all attempts.")] = None
    max_cost_usd: Annotated[_Dollars | None, Option("A cap over all attempts.")] = None
    metadata: Annotated[Metadata, Option("Your own JSON, which is returned untouched.", form="json")] = None
    webhook: Annotated[_Url | None, Option("Called when the job ends.", metavar="URL", copied=False)] = None

    # Not a field, so that it is no part of the API, nor of what an idempotency key compares.
    _answer_model: type[BaseModel] | None = None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.chain and self.policy:
            raise ValueError("give a chain or a policy, not both")
        if not self.repo and (self.ref or self.require_changes):
            raise ValueError("ref and require_changes need a repo")
        if self.review and not self.repo:
            raise ValueError("review needs a repo")
        if self.review and self.access == "read-only":
            raise ValueError("a read-only job has no patch to review")
        if self.merge and not self.repo:
            raise ValueError("merge needs a repo")
        if self.publish and not self.repo:
            raise ValueError("publish needs a repo")
        if self.publish and self.access == "read-only":
            raise ValueError("a read-only job has nothing to publish")
        if self.approval == "publish" and not self.publish:
            raise ValueError("approval of publish needs publish")
        return self

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Raises `InvalidInput`. A null means the default, and `schema` may be a pydantic model."""
        given = _as_plain_values(values)
        try:
            request = cls.model_validate(given)
        except ValidationError as error:
            raise InvalidInput(f"Invalid job: {describe(error)}", hint=_spelling_hint(given)) from None
        if isinstance(values.get("schema"), type):
            request._answer_model = values["schema"]
        return request

    @property
    def answer_model(self) -> type[BaseModel] | None:
        """The pydantic model that `json_schema` was made from, if it was."""
        return self._answer_model

    @property
    def asked_chain(self) -> tuple[str, ...] | None:
        """The chain that the caller gave, itself or as a policy. Raises `InvalidInput` for an unknown policy."""
        if self.policy is None:
            return self.chain
        name = self.policy.strip().lower()
        if name not in POLICIES:
            raise unknown_name("policy", self.policy, POLICIES)
        return POLICIES[name]

    def copied_options(self) -> dict[str, Any]:
        """The options that are stored as they were given, by their names in `Job`. Defaults are left out."""
        values = self.model_dump(mode="json", include=set(_STORED_NAMES), exclude_defaults=True)
        return {_STORED_NAMES[name]: value for name, value in values.items()}


def _as_plain_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Undoes the conveniences that `Client.submit` allows, which have no place in the API's description."""
    given = {name: value for name, value in values.items() if value is not None}
    schema = given.get("schema")
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        given["schema"] = schema_of(schema)
    if isinstance(given.get("model"), Mapping) and "models" not in given:
        given["models"] = given.pop("model")
    if isinstance(given.get("after"), list | tuple):
        given["after"] = [getattr(job_or_id, "id", job_or_id) for job_or_id in given["after"]]
    return given


def _spelling_hint(given: Mapping[str, Any]) -> str | None:
    valid = ["prompt", *OPTIONS]
    for name in given:
        if name not in valid:
            return did_you_mean(str(name), valid)
    return None


@dataclass(frozen=True)
class DeclaredOption:
    """An `Option` together with the field of `JobRequest` that it annotates."""

    field_name: str
    field: FieldInfo
    option: Option

    @property
    def name(self) -> str:
        """What callers write: a keyword of `Client.submit`, and a key in a body or a job file."""
        return self.field.alias or self.field_name

    @property
    def flag(self) -> str:
        """The name of its flag, with underscores."""
        return self.option.flag or self.name

    @property
    def stored_name(self) -> str:
        """The field of `Job` that gets its value, if it is copied."""
        return self.option.stored_as or self.field_name


def _declared_options() -> Iterator[DeclaredOption]:
    for field_name, field in JobRequest.model_fields.items():
        for annotation in field.metadata:
            if isinstance(annotation, Option):
                yield DeclaredOption(field_name, field, annotation)


OPTIONS = {declared.name: declared for declared in _declared_options()}
"""Every job option, by the name that callers write."""

_STORED_NAMES = {declared.field_name: declared.stored_name for declared in OPTIONS.values() if declared.option.copied}


class JobOptions(TypedDict, total=False):
    """The keyword arguments of `Client.submit`, for type checkers. `JobRequest` says what each one means.

    Durations are seconds or a `timedelta`, and None means the default.
    """

    chain: str | Sequence[str] | None
    policy: str | None
    model: str | Mapping[str, str] | None
    models: Mapping[str, str] | None
    schema: Mapping[str, Any] | type[BaseModel] | None
    instructions: str | None
    effort: Effort | None
    files: Mapping[str, str | bytes | Mapping[str, str]] | None
    artifacts: str | Sequence[str] | None
    metadata: Any
    idempotency_key: str | None
    priority: int | None
    queue: str | None
    delay: float | timedelta | None
    timeout: float | timedelta | None
    deadline: float | timedelta | datetime | None
    access: Access | None
    sandbox: bool | None
    tags: Sequence[str] | None
    agent: str | None
    team: str | None
    after: Sequence[str] | None
    lock: str | None
    repo: str | None
    ref: str | None
    require_changes: bool | None
    merge: bool | None
    review: bool | ReviewOptions | None
    publish: PublishAs | None
    approval: ApprovalStep | None
    resume: bool | None
    handover: bool | None
    tenant: str | None
    max_tokens: int | None
    max_cost_usd: float | None
    webhook: str | None
