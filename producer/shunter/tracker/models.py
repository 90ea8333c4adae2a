"""The shape of a tracker. What a shape cannot say, such as that ids are unique, is in `checks`."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    StrictBool,
    field_validator,
    model_serializer,
)

from shunter.errors import unknown_name
from shunter.model.job import Record

_DATE_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d")


def _time(value: Any) -> datetime:
    # By itself, pydantic would also take a bare date, or a number of seconds.
    if isinstance(value, datetime):
        return value
    try:
        if isinstance(value, str) and _DATE_TIME.match(value.upper()):
            return datetime.fromisoformat(value.upper())
    except ValueError:
        pass
    raise ValueError("should be an ISO 8601 date-time, such as 2026-01-31T09:30:00Z")


def _whole(value: Any) -> Any:
    """To JSON Schema, 2.0 is an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Text = Annotated[str, Field(min_length=1)]
Time = Annotated[datetime, BeforeValidator(_time)]
Total = Annotated[int, Field(ge=1, strict=True), BeforeValidator(_whole)]
FeatureId = Annotated[str, Field(pattern=r"^F[0-9]{3}$")]
Priority = Literal["critical", "high", "medium", "low"]
TestStatus = Literal["pending", "written", "passing", "failing"]


class Part(Record):
    """An optional key is absent or has a value: the format has no nulls. What was absent stays absent."""

    model_config = ConfigDict(extra="forbid")

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_null(cls, value: Any) -> Any:
        if value is None:
            raise ValueError("should not be null")
        return value

    @model_serializer(mode="wrap")
    def _omit_absent(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]  # keeps the schema
        return {key: value for key, value in dump(self).items() if key in self.model_fields_set}


class ProjectContext(Part):
    model_config = ConfigDict(extra="allow")

    language: str = "unknown"
    framework: str = "unknown"
    test_framework: str = "unknown"
    build_system: str = "unknown"


class Metadata(Part):
    prd_source: str
    prd_hash: str = Field(pattern=r"^sha256:[0-9a-f]{16,64}$")
    created_at: Time
    created_by: Literal["claude", "codex", "gemini", "command"]
    project_context: ProjectContext


class Goals(Part):
    primary: Text
    secondary: list[str] = Field(default_factory=list)
    measurable_outcomes: list[str]


class Task(Part):
    id: str = Field(pattern=r"^T[0-9]{3}$")
    description: Text
    status: Literal["pending", "in_progress", "completed", "blocked"]
    implementation_notes: str | None = None
    blockers: list[str] = Field(default_factory=list)
    completed_at: Time | None = None


class Criterion(Part):
    id: str = Field(pattern=r"^AC[0-9]{3}$")
    criterion: Text
    verification_method: Literal[
        "manual_test", "unit_test", "integration_test", "e2e_test", "code_review", "type_check", "lint_check"
    ]
    status: Literal["pending", "passed", "failed"] = "pending"


class UnitTest(Part):
    description: Text
    file_path: Text
    status: TestStatus = "pending"


class IntegrationTest(Part):
    description: Text
    components_tested: list[str] = Field(min_length=1)
    file_path: str | None = None
    status: TestStatus = "pending"


class EndToEndTest(Part):
    scenario: Text | None = None
    steps: list[str] = Field(default_factory=list)
    file_path: str | None = None
    status: TestStatus = "pending"


class Testing(Part):
    unit_tests: list[UnitTest]
    integration_tests: list[IntegrationTest]
    e2e_tests: list[EndToEndTest] = Field(default_factory=list)


class Benchmark(Part):
    metric: Text
    target: Text
    measurement_method: Text
    actual: str | None = None
    passed: StrictBool | None = None


class QualityGate(Part):
    gate: Text
    requirement: Text
    passed: StrictBool | None = None


class Validation(Part):
    benchmarks: list[Benchmark]
    quality_gates: list[QualityGate]


class Files(Part):
    to_create: list[str] = Field(default_factory=list)
    to_modify: list[str] = Field(default_factory=list)


class Commit(Part):
    sha: Annotated[str, Field(pattern=r"^[0-9a-f]{7,40}$")] | None = None
    message: str | None = None
    timestamp: Time | None = None


class Evidence(Part):
    screenshots: list[str] = Field(default_factory=list)
    test_output_logs: list[str] = Field(default_factory=list)
    verified_at: Time | None = None
    verified_by: str | None = None


class Feature(Part):
    id: FeatureId
    name: str = Field(min_length=1, max_length=100)
    description: Text
    priority: Priority
    complexity: Literal["S", "M", "L", "XL"] | None = None
    status: Literal["pending", "in_progress", "blocked", "completed", "verified", "failed"]
    dependencies: list[FeatureId] = Field(default_factory=list)
    goals: Goals
    tasks: list[Task] = Field(min_length=1)
    acceptance_criteria: list[Criterion] = Field(min_length=1)
    testing: Testing
    validation: Validation
    files: Files | None = None
    commits: list[Commit] = Field(default_factory=list)
    verification_evidence: Evidence | None = None

    @property
    def has_progress(self) -> bool:
        tests: list[UnitTest | IntegrationTest | EndToEndTest]
        tests = [*self.testing.unit_tests, *self.testing.integration_tests, *self.testing.e2e_tests]
        steps: list[Feature | Task | Criterion] = [self, *self.tasks, *self.acceptance_criteria]
        return bool(
            any(each.status != "pending" for each in steps)
            or any(test.status != "pending" for test in tests)
            or any(task.completed_at or task.blockers for task in self.tasks)
            or any(benchmark.passed or benchmark.actual for benchmark in self.validation.benchmarks)
            or any(gate.passed for gate in self.validation.quality_gates)
            or self.commits
            or (self.verification_evidence and any(self.verification_evidence.model_dump().values()))
        )


class ValidationSummary(Part):
    total_features: Total
    total_tasks: Total
    estimated_complexity: Literal["small", "medium", "large", "xlarge"]
    critical_path: list[FeatureId] = Field(default_factory=list)


class Tracker(Part):
    """A PRD broken into features and tasks."""

    version: Literal["2.0.0"]
    metadata: Metadata
    features: list[Feature] = Field(min_length=1)
    validation_summary: ValidationSummary

    @property
    def has_progress(self) -> bool:
        return any(feature.has_progress for feature in self.features)

    def next_feature(self) -> Feature | None:
        """The most urgent one that can be started; failing that, the first that is under way."""
        done = {feature.id for feature in self.features if feature.status in ("completed", "verified")}
        ready = [f for f in self.features if f.status in ("pending", "blocked") and done.issuperset(f.dependencies)]
        under_way = next((feature for feature in self.features if feature.status == "in_progress"), None)
        return min(ready, key=lambda feature: get_args(Priority).index(feature.priority), default=under_way)

    def with_task_completed(self, task_id: str, at: datetime) -> Self:
        data = self.model_dump()
        tasks = {task["id"]: task for feature in data["features"] for task in feature["tasks"]}
        if task_id not in tasks:
            raise unknown_name("task", task_id, tasks)
        tasks[task_id].update(status="completed", completed_at=at)
        return self.model_validate(data)

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)
