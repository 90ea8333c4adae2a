"""The shape of a tracker. What a shape cannot say, such as that ids are unique, is in `checks`.

The classes are explained in comments: pydantic would copy a docstring into the JSON Schema that agents are sent.
"""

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
from shunter.model.backend_types import BackendTypeName
from shunter.model.record import Record

_DATE_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d")


def _parse_time(value: Any) -> datetime:
    # By itself, pydantic would also take a bare date, or a number of seconds.
    if isinstance(value, datetime):
        return value
    try:
        if isinstance(value, str) and _DATE_TIME.match(value.upper()):
            return datetime.fromisoformat(value.upper())
    except ValueError:
        pass
    raise ValueError("should be an ISO 8601 date-time, such as 2026-01-31T09:30:00Z")


def _whole_float_as_int(value: Any) -> Any:
    """To JSON Schema, 2.0 is an integer."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


Text = Annotated[str, Field(min_length=1)]
Time = Annotated[datetime, BeforeValidator(_parse_time)]
Total = Annotated[int, Field(ge=1, strict=True), BeforeValidator(_whole_float_as_int)]
FeatureId = Annotated[str, Field(pattern=r"^F[0-9]{3}$")]
Priority = Literal["critical", "high", "medium", "low"]
"""From the most urgent to the least."""
TestStatus = Literal["pending", "written", "passing", "failing"]


class TrackerPart(Record):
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


# What the repository is built with. Agents may add keys of their own.
class ProjectContext(TrackerPart):
    model_config = ConfigDict(extra="allow")

    language: str = "unknown"
    framework: str = "unknown"
    test_framework: str = "unknown"
    build_system: str = "unknown"


# Which PRD the tracker was made from, when, and by which type of backend.
class Metadata(TrackerPart):
    prd_source: str
    prd_hash: str = Field(pattern=r"^sha256:[0-9a-f]{16,64}$")
    created_at: Time
    created_by: BackendTypeName
    project_context: ProjectContext


# What a feature is for, and how to tell that it got there.
class Goals(TrackerPart):
    primary: Text
    secondary: list[str] = Field(default_factory=list)
    measurable_outcomes: list[str]


# One step of the work on a feature.
class Task(TrackerPart):
    id: str = Field(pattern=r"^T[0-9]{3}$")
    description: Text
    status: Literal["pending", "in_progress", "completed", "blocked"]
    implementation_notes: str | None = None
    blockers: list[str] = Field(default_factory=list)
    completed_at: Time | None = None


# Something that must hold before a feature is accepted, and how it is checked.
class Criterion(TrackerPart):
    id: str = Field(pattern=r"^AC[0-9]{3}$")
    criterion: Text
    verification_method: Literal[
        "manual_test", "unit_test", "integration_test", "e2e_test", "code_review", "type_check", "lint_check"
    ]
    status: Literal["pending", "passed", "failed"] = "pending"


# A planned test of one unit, and how far it has come.
class UnitTest(TrackerPart):
    description: Text
    file_path: Text
    status: TestStatus = "pending"


# A planned test of several components together.
class IntegrationTest(TrackerPart):
    description: Text
    components_tested: list[str] = Field(min_length=1)
    file_path: str | None = None
    status: TestStatus = "pending"


# A planned test of a user's whole scenario.
class EndToEndTest(TrackerPart):
    scenario: Text | None = None
    steps: list[str] = Field(default_factory=list)
    file_path: str | None = None
    status: TestStatus = "pending"


# All the tests that are planned for a feature.
class Testing(TrackerPart):
    unit_tests: list[UnitTest]
    integration_tests: list[IntegrationTest]
    e2e_tests: list[EndToEndTest] = Field(default_factory=list)


# A figure that a feature must reach. `actual` and `passed` are filled in once it is measured.
class Benchmark(TrackerPart):
    metric: Text
    target: Text
    measurement_method: Text
    actual: str | None = None
    passed: StrictBool | None = None


# A check, such as lint or coverage, that a feature must pass.
class QualityGate(TrackerPart):
    gate: Text
    requirement: Text
    passed: StrictBool | None = None


# What a feature must meet besides its tests.
class Validation(TrackerPart):
    benchmarks: list[Benchmark]
    quality_gates: list[QualityGate]


# The paths that a feature is expected to touch.
class Files(TrackerPart):
    to_create: list[str] = Field(default_factory=list)
    to_modify: list[str] = Field(default_factory=list)


# A commit that was made for a feature.
class Commit(TrackerPart):
    sha: Annotated[str, Field(pattern=r"^[0-9a-f]{7,40}$")] | None = None
    message: str | None = None
    timestamp: Time | None = None


# What shows that a feature was verified, and who did so.
class Evidence(TrackerPart):
    screenshots: list[str] = Field(default_factory=list)
    test_output_logs: list[str] = Field(default_factory=list)
    verified_at: Time | None = None
    verified_by: str | None = None


# A part of the PRD that can be built and verified by itself, once its `dependencies` are done.
class Feature(TrackerPart):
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
        """Whether any work on it has been recorded, which a new tracker would lose."""
        tests: list[UnitTest | IntegrationTest | EndToEndTest]
        tests = [*self.testing.unit_tests, *self.testing.integration_tests, *self.testing.e2e_tests]
        evidence = {}
        if self.verification_evidence is not None:
            evidence = self.verification_evidence.model_dump()
        return (
            self.status != "pending"
            or any(task.status != "pending" for task in self.tasks)
            or any(criterion.status != "pending" for criterion in self.acceptance_criteria)
            or any(test.status != "pending" for test in tests)
            or any(task.completed_at or task.blockers for task in self.tasks)
            or any(benchmark.passed or benchmark.actual for benchmark in self.validation.benchmarks)
            or any(gate.passed for gate in self.validation.quality_gates)
            or bool(self.commits)
            or any(evidence.values())
        )


# The size of the whole plan, and the features that decide how long it takes.
class ValidationSummary(TrackerPart):
    total_features: Total
    total_tasks: Total
    estimated_complexity: Literal["small", "medium", "large", "xlarge"]
    critical_path: list[FeatureId] = Field(default_factory=list)


class Tracker(TrackerPart):
    """A PRD broken into features and tasks."""

    version: Literal["2.0.0"]
    metadata: Metadata
    features: list[Feature] = Field(min_length=1)
    validation_summary: ValidationSummary

    @property
    def has_progress(self) -> bool:
        """Whether any work has been recorded, which a new tracker would lose."""
        return any(feature.has_progress for feature in self.features)

    def next_feature(self) -> Feature | None:
        """The most urgent one that can be started; failing that, the first that is under way."""
        done = {feature.id for feature in self.features if feature.status in ("completed", "verified")}
        not_started = [feature for feature in self.features if feature.status in ("pending", "blocked")]
        ready = [feature for feature in not_started if done.issuperset(feature.dependencies)]
        if ready:
            return min(ready, key=lambda feature: get_args(Priority).index(feature.priority))
        return next((feature for feature in self.features if feature.status == "in_progress"), None)

    def with_task_completed(self, task_id: str, at: datetime) -> Self:
        """A copy in which the task was completed at that time. Raises InvalidInput for an unknown task."""
        data = self.model_dump()
        tasks = {task["id"]: task for feature in data["features"] for task in feature["tasks"]}
        if task_id not in tasks:
            raise unknown_name("task", task_id, tasks)
        tasks[task_id].update(status="completed", completed_at=at)
        return self.model_validate(data)

    def to_json(self) -> str:
        """The tracker as it is written to its file."""
        return self.model_dump_json(indent=2)
