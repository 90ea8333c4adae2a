"""Batches, with the workers played by hand."""

import asyncio

import pytest

from shunter import AsyncClient, Client, JobNotFound
from shunter.store.batches import BatchEnd
from shunter.submission.intake import CHUNK_JOBS


@pytest.fixture
def client(scheduler):
    scheduler.announce("worker")
    with Client(settings=scheduler.settings) as client:
        yield client


def keyed(*numbers):
    return [{"prompt": f"task {number}", "idempotency_key": f"key-{number}"} for number in numbers]


def test_a_batch_counts_its_own_jobs_and_ends_with_the_last(scheduler, client):
    jobs = client.submit_many(["a", "b", "c"], batch_name="nightly")
    batch_id = jobs[0].batch
    assert client.submit("alone").batch is None
    scheduler.finish(scheduler.take())
    client.cancel(jobs[2].id)

    batch = client.batch(batch_id[:8])
    assert (batch.kind, batch.name, batch.job_ids) == ("jobs", "nightly", tuple(job.id for job in jobs))
    assert {state for state, count in batch.counts.items() if count == 1} == {"succeeded", "queued", "cancelled"}
    assert [job.id for job in client.summaries(batch=batch_id[:8], state="queued")] == [jobs[1].id]
    with pytest.raises(TimeoutError):
        client.wait_batch(batch_id, 0)

    scheduler.finish(scheduler.take())
    ended = asyncio.run(AsyncClient(settings=scheduler.settings).wait_batch(batch_id, 30))
    assert (ended.ended, ended.succeeded) == (True, False)


def test_a_repeat_makes_no_second_batch_and_a_longer_one_completes_the_first(client):
    first = client.submit_many(keyed(1, 2))
    assert client.submit_many(keyed(1, 2))[0].batch == first[0].batch
    assert {job.batch for job in client.submit_many(keyed(0, 1, 2, 3))} == {first[0].batch}
    client.submit(**keyed(9)[0])
    client.submit_many(keyed(9))
    client.submit_many([])
    assert [batch.total for batch in client.batches()] == [4]


def test_a_batch_does_not_end_between_the_chunks_of_its_submission(client):
    endings = []

    def end_all(_):
        client.cancel_many(state="queued")
        endings.append(client.batches()[0].ended)

    jobs = client.submit_many(["task"] * (CHUNK_JOBS + 10), progress=end_all)
    assert endings == [False, True]
    assert client.batch(jobs[0].batch).job_ids == tuple(job.id for job in jobs)


def test_an_end_is_noticed_once_and_not_while_a_retried_job_runs(scheduler, client):
    first, second = client.submit_many(["a", "b"])
    batches = scheduler.store.batches
    end = BatchEnd(batches, first.batch)
    client.cancel(first.id)
    assert end.look() is None
    client.retry(first.id)
    client.cancel(second.id)
    assert end.look() is None
    client.cancel(first.id)
    assert end.look().ended
    assert batches.unnoticed() == [first.batch]


def test_a_batch_goes_with_its_last_job(scheduler, client):
    first, second = client.submit_many(["a", "b"])
    client.cancel_many(batch=first.batch)
    client.delete(first.id)
    assert client.batch(first.batch).job_ids == (second.id,)
    client.purge(batch=first.batch)
    with pytest.raises(JobNotFound, match="No batch"):
        client.wait_batch(first.batch)
    assert scheduler.raw.keys("*batch*") == []
