"""A build: the jobs that carry out a tracker. Each feature has one, and a last job merges their work."""

from collections.abc import Mapping
from typing import Literal, Self

from shunter.model.attempt import Usage
from shunter.model.job import Job, State
from shunter.model.record import Record, StoredRecord

FeatureState = Literal["done_before", "planned", "waiting", "running", "built", "failed", "blocked"]
"""`done_before` is complete by the tracker's word alone, `planned` is a dry run's, and `blocked` lacks a dependency."""


class PlannedFeature(StoredRecord):
    """A feature's place in a build."""

    id: str
    """As in the tracker, such as F001."""
    name: str
    """As in the tracker."""
    dependencies: tuple[str, ...] = ()
    """The ids of the features that it starts from."""
    job_id: str | None = None
    """The job that builds it. Null if it was done before, or a dry run has no job for it yet."""


class BuiltFeature(PlannedFeature):
    """How a feature stood when the build was read."""

    state: FeatureState
    """How far it has come."""
    detail: str = ""
    """For people: what it waits for, why it failed, or what a real run would do."""


class Build(Record):
    """How a build stood when it was read."""

    id: str | None = None
    """The id of its batch. Null if there is nothing to build."""
    features: tuple[BuiltFeature, ...]
    """All of the tracker's, each after its dependencies."""
    job_id: str | None = None
    """The last job, which merges, verifies and publishes."""
    job: Job | None = None
    """That job, once it has ended. It has the build's `result.patch` and `publication`."""
    detail: str = ""
    """For people: how the last job stands."""
    missing: tuple[str, ...] = ()
    """The ids of the features that the result lacks, or will lack."""
    usage: Usage = Usage()
    """What all of its runs have spent."""
    unpriced_attempts: int = 0
    """How many of their attempts may have called a model and have no cost, so that the true cost is higher."""
    ended: bool = False
    """None of its jobs is still to run."""
    succeeded: bool = False
    """It has ended, with every feature in its result."""
    warnings: tuple[str, ...] = ()
    """What went wrong without failing it, such as a tracker that could not be written."""


class BuildPart(StoredRecord):
    """What a job knows of its build. It is stored as `input["build"]`."""

    round: str = ""
    """The last job of the complete build that this one adds to, if any. The jobs of a round share a base commit."""
    feature: str | None = None
    """The id of the feature that it builds; null for the last job."""
    features: tuple[PlannedFeature, ...] = ()
    """For the last job: the whole plan."""
    options: str = ""
    """A hash of the options that it was given."""

    @classmethod
    def of(cls, job: Job) -> Self | None:
        """None for a job of no build."""
        if "build" not in job.input:
            return None
        return cls.model_validate(job.input["build"])


MERGED_BEFORE = "previous-merge"
"""Among a last job's `references`: the latest such job that succeeded, whose resolved conflicts need no agent again."""
PUBLISHED_BEFORE = "previous-publication"
"""Among them too: the latest that published, whose branch it adds to."""


def is_last_job(job: Job) -> bool:
    """Whether it is the job that merges a build's features."""
    part = BuildPart.of(job)
    return part is not None and part.feature is None


def merged_jobs(job: Job, upstream: Mapping[str, Job]) -> list[Job]:
    """The jobs whose work a job with `merge` starts from. `upstream` holds those that it comes after, by id.

    One that succeeds only after this job has begun is left out, so that every attempt starts from the same files.
    """
    merged = []
    for job_id in job.after:
        earlier = upstream.get(job_id)
        if earlier is None or earlier.repo != job.repo or earlier.state is not State.SUCCEEDED:
            continue
        if job.attempts and earlier.ended_at and earlier.ended_at > job.attempts[0].started_at:
            continue
        merged.append(earlier)
    return merged


def missing_features(last_job: Job, upstream: Mapping[str, Job]) -> list[PlannedFeature]:
    """The features that a build's last job goes without."""
    part = BuildPart.of(last_job) or BuildPart()
    merged_ids = {job.id for job in merged_jobs(last_job, upstream)}
    return [feature for feature in part.features if feature.job_id and feature.job_id not in merged_ids]
