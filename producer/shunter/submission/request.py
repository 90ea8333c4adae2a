"""What a caller may ask for. Every entry point builds a `JobRequest`, so they all validate alike."""

import re
from collections.abc import Mapping, Sequence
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

from shunter.errors import InvalidInput, describe, did_you_mean, unknown_name
from shunter.json_schema.vetting import schema_of
from shunter.model.job import Access
from shunter.settings.sections import POLICIES, Chain, Name

_YEAR_SECONDS = 366 * 86400


def _seconds(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _plain(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line without control characters")
    return text


def _not_an_option(text: str) -> str:
    if not re.fullmatch(r"[^\s-]\S*", text):
        raise ValueError("must not be blank, start with '-' or hold spaces")
    return text


Line = Annotated[str, StringConstraints(min_length=1, max_length=256), AfterValidator(_plain)]
Word = Annotated[Line, AfterValidator(_not_an_option)]
Duration = Annotated[float, Field(gt=0, le=_YEAR_SECONDS), BeforeValidator(_seconds)]


class JobRequest(BaseModel):
    """The arguments of `Client.submit`, a line of a job file, and the body of `POST /v1/jobs`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    prompt: str
    chain: Chain | None = None
    policy: str | None = None
    model: Word | None = None
    """For the first backend of the chain."""
    models: dict[Line, Word] = {}
    json_schema: dict[str, Any] | None = Field(default=None, alias="schema")
    idempotency_key: Line | None = None
    priority: Annotated[int, Field(ge=0, le=9)] = 5
    queue: Name | None = None
    delay: Annotated[float, Field(ge=0, le=_YEAR_SECONDS), BeforeValidator(_seconds)] = 0
    timeout: Duration | None = None
    deadline: Duration | AwareDatetime | None = None
    access: Access | None = None
    tags: Annotated[tuple[Line, ...], Field(max_length=32), BeforeValidator(_one_or_many)] = ()
    agent: str | None = None
    team: Name | None = None
    after: Annotated[tuple[Line, ...], Field(max_length=256), BeforeValidator(_one_or_many)] = ()
    repo: Annotated[str, StringConstraints(min_length=1, max_length=4096), AfterValidator(_plain)] | None = None
    ref: Word | None = None
    require_changes: bool = False
    max_tokens: Annotated[int, Field(gt=0, le=10**12)] | None = None
    max_cost_usd: Annotated[float, Field(gt=0, le=10**9)] | None = None
    webhook: Annotated[str, StringConstraints(max_length=2048), AfterValidator(_plain)] | None = None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.chain and self.policy:
            raise ValueError("give a chain or a policy, not both")
        if not self.repo and (self.ref or self.require_changes):
            raise ValueError("ref and require_changes need a repo")
        return self

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Raises `InvalidInput`. A null means the default, and `schema` may be a pydantic model."""
        given = {name: value for name, value in values.items() if value is not None}
        if isinstance(schema := given.get("schema"), type) and issubclass(schema, BaseModel):
            given["schema"] = schema_of(schema)
        if isinstance(given.get("model"), Mapping) and "models" not in given:
            given["models"] = given.pop("model")
        if isinstance(given.get("after"), list | tuple):
            given["after"] = [getattr(job, "id", job) for job in given["after"]]
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            valid = [field.alias or name for name, field in cls.model_fields.items()]
            hint = next((did_you_mean(str(name), valid) for name in given if name not in valid), None)
            raise InvalidInput(f"Invalid job: {describe(error)}", hint=hint) from None

    @property
    def asked_chain(self) -> tuple[str, ...] | None:
        if self.policy is None:
            return self.chain
        if (name := self.policy.strip().lower()) not in POLICIES:
            raise unknown_name("policy", self.policy, POLICIES)
        return POLICIES[name]


class JobOptions(TypedDict, total=False):
    """The keyword arguments of `Client.submit`. Durations are seconds or a `timedelta`."""

    chain: str | Sequence[str] | None
    policy: str | None
    model: str | Mapping[str, str] | None
    models: Mapping[str, str] | None
    schema: Mapping[str, Any] | type[BaseModel] | None
    idempotency_key: str | None
    priority: int | None
    queue: str | None
    delay: float | timedelta | None
    timeout: float | timedelta | None
    deadline: float | timedelta | datetime | None
    access: Access | None
    tags: Sequence[str] | None
    agent: str | None
    team: str | None
    after: Sequence[str] | None
    repo: str | None
    ref: str | None
    require_changes: bool | None
    max_tokens: int | None
    max_cost_usd: float | None
    webhook: str | None
