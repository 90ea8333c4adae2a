import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shunter import Client, Settings
from tests.support.agents import ANSWER, HANG, agent, fails, held_until
from tests.support.fleet import categories
from tests.support.slow_link import Link
from tests.support.tools import wrong_clock
from tests.support.waiting import until
from tests.system.faults.scenes import LEASE_SECONDS


def test_a_large_result_crosses_a_slow_link_both_ways_and_other_jobs_keep_their_leases(fleet, stage):
    answer = ("x" * 99 + "\n") * 120_000
    (stage.folder / "answer").write_text(answer)
    backends = {"large": agent(f"cat '{stage.folder}/answer'"), "small": stage.agent(held_until(stage.gate))}
    fleet.configure(backends=backends, limits={"log_bytes": 100_000})
    with Link(fleet.redis, 1_000_000) as link:
        worker = fleet.worker(env={"SHUNTER_REDIS_URL": link.url})
        small = fleet.client.submit("task", chain="small")
        stage.await_run(small)

        large = fleet.client.wait(fleet.client.submit("task", chain="large").id, 180)

        assert categories(large) == [("large", None)]
        with Client(settings=Settings(redis_url=link.url)) as far_away, ThreadPoolExecutor() as pool:
            read_back = pool.submit(far_away.get, large.id)
            stage.gate.touch()
            assert categories(fleet.client.wait(small.id, 60)) == [("small", None)]
            assert read_back.result().result.text == answer.strip()
        assert "waiting_for_redis" not in worker.text


def test_a_job_that_takes_longer_than_a_lease_to_download_runs_once(fleet):
    fleet.configure(backends={"a": agent("wc -c")}, lease_seconds=LEASE_SECONDS).worker("--queue", "other")
    with Link(fleet.redis, 150_000) as link:
        fleet.worker(env={"SHUNTER_REDIS_URL": link.url})

        assert categories(fleet.run("p" * 1_000_000)) == [("a", None)]


def test_a_cancel_says_that_a_cut_off_workers_agent_is_not_confirmed_gone_until_it_is(fleet, stage):
    fleet.configure(backends={"a": stage.agent(HANG)}, lease_seconds=LEASE_SECONDS)
    with Link(fleet.redis) as link:
        fleet.worker(env={"SHUNTER_REDIS_URL": link.url})
        early, late, reached = jobs = fleet.client.submit_many(["early", "late", "reached"])
        for job in jobs:
            stage.await_run(job)
        fleet.client.cancel(reached.id)
        assert "confirmed" not in fleet.client.wait(reached.id, 60).error.message
        fleet.worker("--queue", "other")

        link.is_cut = True
        fleet.client.cancel(early.id, wait=False)
        fleet.await_job(late, lambda job: job.attempts[0].error, 60)
        fleet.client.cancel(late.id)

        for job in (early, late):
            job = fleet.await_job(job, "cancelled")
            assert f"not confirmed gone: worker {job.attempts[0].worker}" in job.error.message
        link.is_cut = False
        for job in (early, late):
            fleet.await_job(job, lambda job: job.history[-1].event == "agent_gone")


@pytest.mark.parametrize("offset_seconds", [3600, -3600])
def test_a_stated_reset_holds_whatever_the_workers_clock_says(fleet, offset_seconds):
    reset = int(time.time()) + 1800
    backends = {
        "relative": agent(fails("429 Too Many Requests. Please try again in 20s.")),
        "absolute": agent(fails(f"Claude AI usage limit reached|{reset}")),
        "fine": agent(ANSWER),
    }
    fleet.configure(backends=backends).worker(env=wrong_clock(offset_seconds))
    jobs = [fleet.client.submit("task", chain=name) for name in ("relative", "absolute")]

    relative, absolute = (
        fleet.await_job(job, lambda job: job.attempts and job.attempts[0].error).attempts[0] for job in jobs
    )

    assert (relative.error.retry_at - relative.ended_at).total_seconds() == pytest.approx(20, abs=10)
    assert absolute.error.retry_at.timestamp() == reset
    closed = until(lambda: [status for status in fleet.client.backends() if status.name == "absolute"])
    assert closed[0].reopens_at.timestamp() == pytest.approx(reset, abs=120)
    assert fleet.client.workers()[0].started_at.timestamp() == pytest.approx(time.time(), abs=300)
