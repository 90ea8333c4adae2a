"""What a build's last job publishes: a commit for each feature."""

from collections.abc import Sequence
from dataclasses import replace

from shunter.model.build import PUBLISHED_BEFORE, merged_jobs, missing_features
from shunter.model.job import Job
from shunter.store.jobs import Jobs
from shunter_worker.publishing import build_description, description
from shunter_worker.publishing.plan import Plan, plan_for
from shunter_worker.workspace.bare import BareRepository
from shunter_worker.workspace.merging.ancestry import ancestry
from shunter_worker.workspace.merging.merger import Merger


def plan_for_build(job: Job, jobs: Jobs, repository: BareRepository, patch_bytes: int) -> Plan:
    """The commits end at the patch that was verified. On the branch of an earlier run, only new features get one.

    `repository` has the job's base commit.
    """
    plan = plan_for(job)
    [own_commit] = plan.commits
    upstream = {earlier.id: earlier for earlier in jobs.get_many(job.upstream_ids)}
    features = [earlier for earlier in merged_jobs(job, upstream) if earlier.base_commit == plan.base_commit]
    features = [feature for feature in features if feature.result and feature.result.patch]
    plan = replace(plan, body=build_description.body(job, features, missing_features(job, upstream)))

    on_branch: Sequence[Job] = ()
    before = _on_same_branch(job, upstream.get(job.references.get(PUBLISHED_BEFORE) or ""))
    if before and before.result:
        plan = replace(plan, earlier_title=description.title(before))
        if before.result.patch == own_commit.patch:  # its commit is found, and nothing is pushed
            return replace(plan, commits=(replace(own_commit, job_id=before.id),))
        plan = replace(plan, published_patch=before.result.patch or "")
        on_branch = merged_jobs(before, {feature.id: feature for feature in features})
    new = [feature for feature in features if feature not in on_branch]

    merger = Merger(repository, plan.base_commit, ancestry(features, jobs.get_many), patch_bytes)
    patches = merger.one_by_one([feature.id for feature in (*on_branch, *new)], own_commit.patch)[len(on_branch) :]
    commits = [replace(plan_for(feature).commits[0], patch=patch) for feature, patch in zip(new, patches, strict=True)]
    if commits and commits[-1].patch == own_commit.patch:
        commits[-1] = replace(commits[-1], job_id=job.id)  # by which a later try knows that all are pushed
    else:
        commits.append(own_commit)  # what an agent did to make the features work together
    return replace(plan, commits=tuple(commits))


def _on_same_branch(job: Job, earlier: Job | None) -> Job | None:
    if earlier and earlier.publication and job.publication and earlier.publication.branch == job.publication.branch:
        return earlier
    return None
