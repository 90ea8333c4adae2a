"""Bulk retry, bulk cancel and findings, against a real Redis."""

import asyncio

import pytest

from shunter import AsyncClient, InvalidInput, Settings
from tests.support.agents import REFUSED, agent


def ids_of(jobs):
    return [job.id for job in jobs]


def test_cancelling_by_filter_takes_waiting_jobs_first_and_leaves_the_rest(fleet):
    client, steps = fleet.client, []
    first = client.submit("first", tags=["night"])
    second = client.submit("second", tags=["night"], after=[first.id])
    other = client.submit("other")

    assert client.cancellable_ids(tag="night") == [second.id, first.id]
    outcome = client.cancel_many(tag="night", by="ops", progress=steps.append)

    assert (ids_of(outcome.jobs), outcome.skipped, steps) == ([second.id, first.id], {}, [1, 1])
    assert {(job.state, job.error.message) for job in outcome.jobs} == {("cancelled", "Cancelled by ops")}
    assert client.get(other.id).state == "queued"


def test_cancelled_jobs_are_retried_only_when_asked_for_and_oldest_first(fleet):
    client = fleet.client
    jobs = client.submit_many(["one", "two", "three"])
    client.cancel_many()

    assert client.retry_many().jobs == ()
    outcome = client.retry_many(state="cancelled", chain="gemini")
    assert ids_of(outcome.jobs) == ids_of(jobs)
    assert {(job.state, job.chain) for job in outcome.jobs} == {("queued", ("gemini",))}


def test_a_job_that_has_moved_on_is_skipped_with_the_reason(fleet):
    client = fleet.client
    queued, cancelled = client.submit_many(["one", "two"])
    client.cancel(cancelled.id)

    outcome = client.retry_many([queued.id, "f" * 24, cancelled.id, cancelled.id])
    assert ids_of(outcome.jobs) == [cancelled.id]
    assert list(outcome.skipped) == [queued.id, "f" * 24]
    assert "is queued" in outcome.skipped[queued.id]


def test_no_ids_and_bad_choices_change_nothing(fleet):
    client = fleet.client
    job = client.submit("one")
    assert client.cancel_many([]).jobs == ()
    for choice, cause in [
        ({"ids": job.id}, "as a list"),
        ({"ids": [job.id], "tag": "t"}, "not both"),
        ({"state": "failed"}, "one of: waiting, queued, running"),
        ({"backend": "codx"}, "Unknown backend"),
        ({"tags": ["t"]}, "Unknown filter"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            client.cancel_many(**choice)
    assert client.get(job.id) == job


def test_an_error_midway_says_how_far_the_action_got(fleet):
    fleet.client.submit_many(["one", "two"])
    fleet.client.cancel_many()
    with pytest.raises(InvalidInput, match=r"Unknown backend.*0 of 2 jobs had been retried"):
        fleet.client.retry_many(state="cancelled", chain="codx")


def test_the_async_client_acts_on_many_and_has_findings(fleet):
    job = fleet.client.submit("one", queue="night")

    async def scenario():
        async with AsyncClient(fleet.redis.url, settings=Settings()) as client:
            cancelled = await client.cancel_many(queue="night")
            retried = await client.retry_many([job.id])
            return cancelled.jobs[0].state, retried.jobs[0].state, [finding.key for finding in await client.findings()]

    assert asyncio.run(scenario()) == ("cancelled", "queued", ["workers", "queue-night"])


def test_a_failed_job_is_a_finding_whose_filters_retry_it(fleet):
    fleet.start(backends={"stub": agent(REFUSED)}, chain=["stub"])
    job = fleet.run()

    [finding] = fleet.client.findings()
    assert (finding.key, finding.example.id, finding.advice) == ("failed-refused", job.id, job.error.hint)
    assert ids_of(fleet.client.retry_many(**finding.filters).jobs) == [job.id]
