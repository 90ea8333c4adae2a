"""What the dashboard's graphs are made from, on a real Redis."""

from contextlib import closing

import pytest

from shunter import JobNotFound
from shunter.cli.commands import batch as batch_command
from shunter.client.hosts import options_lacking
from shunter.model.graph import Spent
from shunter.store import graphs
from shunter.store.new_jobs import NewBatch, NewJob
from shunter.submission.features import supported_features
from shunter.testing import FakeClient
from tests.support.busy_fleet import BusyFleet
from tests.support.fleet import Fleet
from tests.support.nights import Night
from tests.support.redis_server import RedisServer


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs") / "fleet"
    with RedisServer() as redis, Fleet(folder, redis) as fleet, closing(Night(fleet)) as night:
        yield night


@pytest.fixture
def busy(night):
    night.raw.flushall()
    return BusyFleet(night)


def stored(night, numbers, *, batch=None, kind="jobs", chained=False):
    """Jobs whose ids are those numbers, stored in one call."""
    jobs = []
    for number in numbers:
        after = [f"{number - 1:024x}"] if chained and number else []
        joins = NewBatch(batch * 24, kind) if batch else None
        jobs.append(
            NewJob(f"{number:024x}", "prompt", "task", {}, ["codex"], "default", 5, 3600, after=after, batch=joins)
        )
    return [job.id for job in night.store.jobs.submit(jobs)]


def test_a_batch_is_counted_rightly_among_other_jobs_and_with_a_later_releases_state(busy, night):
    ids = stored(night, range(100), batch="a")
    stored(night, range(100, 110))
    ids += stored(night, range(110, 200), batch="a")
    busy.finish(ids[3], "timeout")
    busy.finish(ids[150])
    night.raw.hset(f"shunter:job:{ids[50]}", "state", "frozen")
    night.raw.zrem("shunter:index:state:queued", ids[50])

    [batch] = busy.client.batches()
    counted = {state: count for state, count in batch.counts.items() if count}
    assert counted == {"queued": 187, "failed": 1, "succeeded": 1, "frozen": 1}
    assert dict(batch).items() <= dict(busy.client.batch("a")).items()


def test_a_page_of_a_batch_reads_no_more_when_the_batch_is_ten_times_as_large(busy, night):
    def bytes_read(batch_id):
        before = night.raw.info("stats")["total_net_output_bytes"]
        assert len(busy.client._batch_graph(batch_id, None).graph.nodes) == 50
        return night.raw.info("stats")["total_net_output_bytes"] - before

    stored(night, range(100), batch="a")
    stored(night, range(100, 1100), batch="b")
    assert bytes_read("b") < 1.1 * bytes_read("a")


def test_the_list_of_batches_goes_on_past_the_runs_of_schedules(busy, night):
    for number, kind in enumerate(["jobs", "schedule", "team", "schedule", "jobs"]):
        stored(night, [number], batch=str(number), kind=kind)
    first, _ = busy.client._batch_page(0, 2)
    second, _ = busy.client._batch_page(first.next_start, 2)

    assert [batch.id[0] for batch in (*first.batches, *second.batches)] == ["4", "2", "0"]
    assert (first.schedule_runs, second.schedule_runs, second.next_start) == (2, 0, None)


def test_the_job_to_retry_is_found_at_the_far_end_of_a_chain_that_one_script_cannot_walk(busy, night):
    first, second = stored(night, range(2), chained=True)
    busy.finish(first, "timeout")
    with night.raw.pipeline() as copies:
        record = night.raw.hgetall(f"shunter:job:{second}")
        for number in range(2, 3000):
            last = f"{number:024x}"
            copies.hset(f"shunter:job:{last}", mapping=record | {"id": last, "after": f"{number - 1:024x}"})
        copies.execute()
    jobs = night.store.jobs.summaries([last])

    assert night.store.graphs.nodes(jobs)[0].to_retry == first
    night.raw.delete(f"shunter:job:{first}")
    assert night.store.graphs.nodes(jobs)[0].to_retry is None


def test_a_batchs_cost_is_a_lower_bound_once_an_attempt_has_no_price(busy, capsys):
    priced, unpriced = busy.client.submit_many(["one", "two"])
    busy.finish(priced.id)
    assert busy.client.batch(priced.batch).unpriced_attempts == 0

    busy.finish(unpriced.id, cost_usd=None)

    assert busy.client.batch(priced.batch).unpriced_attempts == 1
    assert busy.client._batch_graph(priced.batch, None).graph.spent == Spent(84_000, 0.25, unpriced=True)
    batch_command._show(busy.client.batch(priced.batch), as_json=False)
    assert "at least $0.2500" in capsys.readouterr().out


def test_a_pipeline_sums_every_attempt_and_says_when_it_stopped_looking(busy, night, monkeypatch):
    ids = night.pipeline(5)
    busy.finish(ids[0], "timeout", message='"usage": {"cost_usd": 100}')
    busy.client.retry(ids[0])
    busy.finish(ids[0], cost_usd=None)
    pipeline, graph = busy.client._pipeline_graph(ids[2], 99)
    assert (list(pipeline.states), pipeline.cut_short) == (ids, False)
    assert (graph.page, graph.spent) == (1, Spent(84_000, 0.25, unpriced=True))

    monkeypatch.setattr(graphs, "MOST_IN_PIPELINE", 3)
    pipeline, _ = busy.client._pipeline_graph(ids[2], None)
    assert (list(pipeline.states), pipeline.cut_short) == (ids[1:4], True)


def test_a_tenant_sees_none_of_the_jobs_of_others_that_come_after_its_own_or_wait_beside_them(busy):
    busy.announce("w1@old", queues=["old"], features=["tenant"])
    own = busy.client.submit("own", tenant="acme")
    other = busy.client.submit("not its own", after=[own.id])
    held = [busy.client.submit("task", tenant=tenant, queue="old", sandbox=True) for tenant in ("other", "acme")]
    for job in held:
        busy.start(job.id, "w1@old")
    narrowed = busy.client._for_tenant("acme")

    assert busy.client._pipeline_ids(own.id) == [own.id, other.id]
    assert narrowed._pipeline_ids(own.id) == [own.id]
    with pytest.raises(JobNotFound):
        narrowed._pipeline_graph(other.id, None)
    [finding] = narrowed._unmet_needs(narrowed.workers())
    assert (narrowed.ids(**finding.filters), finding.advice.split(".")[0]) == ([held[1].id], "That holds 1 job")


def test_a_job_that_waits_for_a_host_with_a_sandbox_is_a_finding_that_does_not_blame_the_release(busy):
    features = [feature for feature in supported_features() if feature != "sandbox"]
    busy.announce("w1@plain", queues=["plain"], features=features)
    job = busy.client.submit("task", queue="plain", sandbox=True)
    busy.start(job.id, "w1@plain")

    [finding] = busy.client.findings()
    assert (finding.tone, finding.title) == ("bad", "No worker of the queue plain supports sandbox")
    assert "the sandbox starts" in finding.advice
    assert busy.client.ids(**finding.filters) == [job.id]
    assert {options_lacking(worker) for worker in busy.client.workers()} == {
        None,
        "jobs that ask for the sandbox: it does not start on that host",
    }


def test_the_fake_gives_a_graph_too():
    with FakeClient() as client:
        first, second = client.team("@pm plan -> @reviewer check", delay=3600).jobs
        client.cancel(first.id)
        graph = client._batch_graph(first.batch, None).graph
    assert [(node.after, node.to_retry) for node in graph.nodes] == [((), first.id), ((first.id,), first.id)]
    assert graph.nodes[1].job.id == second.id
