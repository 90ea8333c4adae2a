"""How a build stands, read from its jobs."""

from collections.abc import Sequence

from shunter.building.plan import Plan
from shunter.model.build import Build, BuiltFeature, FeatureState, PlannedFeature, missing_features
from shunter.model.failures import Category
from shunter.model.job import Job, State
from shunter.model.summary import JobSummary
from shunter.store import Store


def dry_run_report(plan: Plan) -> Build:
    """What is done or under way, and what a real run would start."""
    kept = {job.id: job for job in plan.kept}
    features = []
    for feature in plan.features:
        job = kept.get(feature.job_id or "")
        if feature.job_id is None:
            features.append(_with_state(feature, "done_before"))
        elif job is None:
            features.append(_with_state(feature.model_copy(update={"job_id": None}), "planned", "a new job"))
        elif job.error:
            features.append(_with_state(feature, "planned", f"a retry, after: {job.error.message}"))
        else:
            features.append(_with_state(feature, *_standing(job)))
    return Build(id=plan.batch.id if plan.last_job_id else None, features=tuple(features))


def nothing_to_build(plan: Plan) -> Build:
    """For a tracker whose features were all done outside any build that is still stored."""
    features = tuple(_with_state(feature, "done_before") for feature in plan.features)
    return Build(features=features, ended=True, succeeded=True)


def read_report(store: Store, batch_id: str, planned: Sequence[PlannedFeature], last_job_id: str) -> Build:
    """Until the build has ended, this reads only summaries."""
    last = store.jobs.summary(last_job_id)
    jobs = {job.id: job for job in store.jobs.summaries([feature.job_id for feature in planned if feature.job_id])}
    features = []
    for feature in planned:
        if feature.job_id is None:
            features.append(_with_state(feature, "done_before"))
        elif feature.job_id in jobs:
            features.append(_with_state(feature, *_standing(jobs[feature.job_id])))
        else:
            features.append(_with_state(feature, "failed", "Its job has been removed"))
    failed = {feature.id for feature in features if feature.state in ("failed", "blocked")}
    features = [_with_blockers(feature, failed) for feature in features]

    ended = last.ended and all(job.ended for job in jobs.values())
    last_job = None
    missing = failed
    if ended:
        last_job = store.jobs.get(last_job_id)
    if last_job and last_job.result:  # a feature that was retried by hand may have come too late for it
        upstream = {job.id: job for job in store.jobs.get_many(last_job.after)}
        missing = {feature.id for feature in missing_features(last_job, upstream)}
    batch = store.batches.get(batch_id)
    return Build(
        id=batch_id,
        features=tuple(features),
        job_id=last_job_id,
        job=last_job,
        detail=_standing(last)[1] or last.state,
        missing=tuple(feature.id for feature in features if feature.id in missing),
        usage=batch.usage,
        unpriced_attempts=batch.unpriced_attempts,
        ended=ended,
        succeeded=ended and last.state is State.SUCCEEDED and not missing,
    )


def _standing(job: Job | JobSummary) -> tuple[FeatureState, str]:
    if job.state is State.SUCCEEDED:
        return "built", ""
    if job.error and job.error.category is Category.DEPENDENCY_FAILED:
        return "blocked", job.error.message
    if job.error:
        return "failed", job.error.message
    if job.state is State.RUNNING:
        return "running", ""
    if job.waiting and job.waiting.reason != "dependency":
        return "waiting", job.waiting.detail
    return "waiting", ""


def _with_state(feature: PlannedFeature, state: FeatureState, detail: str = "") -> BuiltFeature:
    return BuiltFeature(**feature.model_dump(), state=state, detail=detail)


def _with_blockers(feature: BuiltFeature, failed: set[str]) -> BuiltFeature:
    blockers = [name for name in feature.dependencies if name in failed]
    if feature.state != "blocked" or not blockers:
        return feature
    return feature.model_copy(update={"detail": f"It needs {', '.join(blockers)}"})
