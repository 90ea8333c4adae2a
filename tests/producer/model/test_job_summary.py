"""`JobSummary` spells out the fields that it shares with `Job`, so that each keeps its own order in JSON."""

import pytest

from shunter import Job, JobSummary


@pytest.mark.parametrize("name", sorted(JobSummary.model_fields.keys() & Job.model_fields.keys()))
def test_a_field_of_a_summary_is_declared_as_the_jobs_is(name):
    summary, job = JobSummary.model_fields[name], Job.model_fields[name]
    assert (summary.annotation, summary.metadata, summary.default) == (job.annotation, job.metadata, job.default)
