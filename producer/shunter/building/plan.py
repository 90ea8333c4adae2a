"""Which jobs a build needs, given those that its earlier runs left. It reads the store, and changes nothing.

Every id follows from what the job is to do, so two callers who start the same build at once store each job once.
"""

import hashlib
import json
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter

from shunter.building.prompts import feature_prompt, merge_prompt
from shunter.building.request import BuildRequest
from shunter.model.build import (
    MERGED_BEFORE,
    PUBLISHED_BEFORE,
    BuildPart,
    PlannedFeature,
    is_last_job,
    missing_features,
)
from shunter.model.job import Job, State
from shunter.store.batches import ID_CHARS
from shunter.store.new_jobs import NewBatch, NewJob
from shunter.submission.features import BUILD
from shunter.submission.fingerprints import fingerprint
from shunter.submission.intake import Intake
from shunter.submission.request import JobRequest
from shunter.submission.tenant_limits import attributed
from shunter.text import preview
from shunter.tracker import Feature

_JOBS_PER_READ = 50


@dataclass
class Plan:
    """What starting the build would do."""

    batch: NewBatch
    """The same for every run of one tracker on one repository and ref."""
    features: list[PlannedFeature] = field(default_factory=list)
    """Each after its dependencies."""
    last_job_id: str | None = None
    """None if there is nothing to build."""
    new: list[NewJob] = field(default_factory=list)
    """The jobs to store."""
    kept: list[Job] = field(default_factory=list)
    """The earlier runs' jobs that still serve. Those that failed or were cancelled are to be retried."""
    outdated: list[Job] = field(default_factory=list)
    """The unfinished jobs that no longer serve, newest first."""


class Planner:
    """Makes one plan."""

    def __init__(self, intake: Intake, request: BuildRequest) -> None:
        self._intake = intake
        self._request = request
        metadata = request.tracker.metadata
        tenant = attributed(request.checked, intake.store.tenant).tenant or ""
        where = [request.checked.repo, request.checked.ref, tenant]
        batch_id = _id_of(where, metadata.prd_source, metadata.prd_hash, metadata.created_at.isoformat())
        self._plan = Plan(NewBatch(batch_id, "build", preview(metadata.prd_source), tenant))
        self._earlier = self._read_batch()
        self._last_jobs = [job for job in self._earlier.values() if is_last_job(job)]
        self._round = self._choose_round()

    def plan(self) -> Plan:
        """Raises `InvalidInput` for a job that could not be submitted."""
        plan = self._plan
        features = {feature.id: feature for feature in self._request.tracker.features}
        job_ids: dict[str, str | None] = {}
        for name in TopologicalSorter({name: each.dependencies for name, each in features.items()}).static_order():
            feature = features[name]
            dependencies = tuple(dict.fromkeys(feature.dependencies))
            after = [job_id for job_id in map(job_ids.get, dependencies) if job_id]
            job_ids[name] = self._job_for(feature, after)
            planned = PlannedFeature(id=name, name=feature.name, dependencies=dependencies, job_id=job_ids[name])
            plan.features.append(planned)
        plan.last_job_id = self._last_job([job_id for job_id in job_ids.values() if job_id])

        kept_ids = {job.id for job in plan.kept}
        for job in reversed(self._earlier.values()):
            if job.id not in kept_ids and not job.ended and not _is_publishing(job):
                plan.outdated.append(job)
        return plan

    def _read_batch(self) -> dict[str, Job]:
        """Oldest first."""
        store = self._intake.store
        if not store.batches.whole_id(self._plan.batch.id):
            return {}
        ids = store.batches.get(self._plan.batch.id).job_ids
        pages = (ids[start : start + _JOBS_PER_READ] for start in range(0, len(ids), _JOBS_PER_READ))
        return {job.id: job for page in pages for job in store.jobs.get_many(page)}

    def _choose_round(self) -> str:
        """Only after a complete result may the base commit move, since no unmerged work then depends on it."""
        if not self._earlier:
            return ""
        newest = list(self._earlier.values())[-1]
        if is_last_job(newest) and newest.state is State.SUCCEEDED and not missing_features(newest, self._earlier):
            return newest.id
        return _part(newest).round

    def _job_for(self, feature: Feature, after: list[str]) -> str | None:
        """None for a feature that was done outside the build. One that the build did may be in no branch yet."""
        own_jobs = [job for job in self._earlier.values() if _part(job).feature == feature.id]
        built = [job for job in own_jobs if job.state is State.SUCCEEDED]
        if feature.status in ("completed", "verified") and not built:
            return None

        request = self._request.for_feature(feature_prompt(feature))
        options = _options_hash(request)
        unfinished = [job for job in own_jobs if not job.ended]
        worth_retrying = [job for job in own_jobs if _part(job).options == options]
        for job in (*built, *unfinished, *worth_retrying):
            if job.prompt == request.prompt and self._earlier.keys() & job.after == set(after):
                self._plan.kept.append(job)
                return job.id
        return self._add(request, BuildPart(round=self._round, feature=feature.id, options=options), after).id

    def _last_job(self, after: list[str]) -> str | None:
        plan = self._plan
        request = self._request.for_last_job(merge_prompt(self._request.tracker.metadata.prd_source, plan.features))
        if not after:
            self._intake.prepare(request)  # a wrong name is refused even so
            return None
        part = BuildPart(round=self._round, features=tuple(plan.features), options=_options_hash(request))
        if self._last_jobs and self._still_serves(self._last_jobs[-1], request, part):
            plan.kept.append(self._last_jobs[-1])
            return self._last_jobs[-1].id

        references: dict[str, str | None] = {}
        for job in self._last_jobs:
            if job.state is State.SUCCEEDED or _is_publishing(job):
                references[MERGED_BEFORE] = job.id
                if job.publish:
                    references[PUBLISHED_BEFORE] = job.id
        added = self._add(request, part, after)
        plan.new[-1] = replace(added, needs="any", references=references)
        return added.id

    def _still_serves(self, job: Job, request: JobRequest, part: BuildPart) -> bool:
        if _part(job).features != part.features or job.publish != request.publish:
            return False
        if job.attempts and missing_features(job, self._earlier):
            return False
        return bool(job.result) or not job.ended or _part(job).options == part.options

    def _add(self, request: JobRequest, part: BuildPart, after: list[str]) -> NewJob:
        job = self._intake.prepare(request, input={"build": part.model_dump(mode="json")})
        newest_id = next(reversed(self._earlier), None)
        job = replace(
            job,
            id=_id_of(self._plan.batch.id, newest_id, request.prompt, after),
            spec={**job.spec, "features": [*job.spec["features"], BUILD]},
            after=after,
            batch=self._plan.batch,
        )
        self._plan.new.append(job)
        return job


def _part(job: Job) -> BuildPart:
    return BuildPart.of(job) or BuildPart()


def _is_publishing(job: Job) -> bool:
    """Cancelling such a job could leave a pull request that no later run knows of."""
    return job.waiting is not None and job.waiting.reason == "publication"


def _options_hash(request: JobRequest) -> str:
    return fingerprint(request.model_copy(update={"prompt": ""}))[:ID_CHARS]


def _id_of(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:ID_CHARS]
