"""Workers played by hand. Time passes by back-dating the schedule, so that no test waits for a tick."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel, Field

from shunter import AsyncClient, Client, InvalidInput, JobNotFound, StoreUnavailable
from shunter.store.worker_side.firing import Firings
from shunter_worker.background.schedules import ScheduleRunner
from tests.support.scheduling import Scheduler
from tests.support.waiting import until

HOUR = 3600


class Bench(Scheduler):
    def __init__(self, redis_server):
        super().__init__(redis_server)
        self.client = Client(settings=self.settings)
        self.write = self.store.database.write_even_when_full
        self.announce("worker", repos=["billing"], fires_schedules=True)

    def save(self, prompt="task", **options):
        return self.client.schedule("nightly", prompt, **{"every": HOUR} | options)

    def age(self, seconds):
        for field in ("start", "settled"):
            stored = float(self.raw.hget("shunter:schedule:nightly", field))
            self.write("HSET", "shunter:schedule:nightly", field, f"{stored - seconds:.6f}")

    def make_due(self):
        self.write("ZADD", "shunter:schedules:due", "XX", 0, "nightly")

    def claim(self):
        self.make_due()
        return Firings(self.store.database).claim()

    def runner(self):
        return ScheduleRunner(self.settings, self.store)

    def fire(self, after_seconds=0):
        """Lets time pass, has a worker do what is due, and returns the schedule."""
        self.age(after_seconds)
        self.make_due()
        runner = self.runner()
        while runner.fire_due():
            pass
        return self.client.get_schedule("nightly")

    @property
    def jobs(self):
        return self.client.list(schedule="nightly")


@pytest.fixture
def bench(redis_server):
    bench = Bench(redis_server)
    yield bench
    bench.client.close()
    bench.store.close()


class Report(BaseModel):
    stars: int = Field(ge=1)


def test_a_tick_makes_the_job_that_submit_would(bench):
    options = {"chain": "b,a", "model": "m", "schema": Report, "repo": "billing", "ref": "main", "tags": "x"}
    options |= {"require_changes": True, "priority": 8, "timeout": timedelta(minutes=5), "max_cost_usd": 2}
    options |= {"delay": 10, "deadline": 600, "queue": "slow"}
    saved = bench.save(**options)
    assert (bench.fire().runs, saved.next_run_at - saved.created_at) == (0, timedelta(hours=1))

    schedule = bench.fire(HOUR)
    [job] = bench.jobs
    own = {"id", "history", "created_at", "deadline_at", "waiting", "schedule", "scheduled_for", "batch"}
    assert job.model_dump(exclude=own) == bench.client.submit("task", **options).model_dump(exclude=own)
    assert (job.deadline_at - job.created_at).total_seconds() == pytest.approx(600, abs=1)
    assert (job.schedule, job.history[0].detail) == ("nightly", "by schedule nightly")
    batch = bench.client.batch(job.batch)
    assert (batch.kind, batch.name, list(batch.job_ids)) == ("schedule", "nightly", [job.id])
    last = schedule.last_run
    assert (last.job_id, last.state, last.tick) == (job.id, "waiting", job.scheduled_for)
    assert schedule.next_run_at == job.scheduled_for + timedelta(hours=1)


def test_the_default_chain_is_that_of_the_job_s_queue_whichever_worker_fires(bench):
    bench.save()
    bench.settings = bench.settings.model_copy(update={"chain": ("gemini",)})
    bench.fire(HOUR)
    assert [job.chain for job in bench.jobs] == [("a",)]


def test_a_job_that_would_be_refused_stores_nothing_and_keeps_the_old_schedule(bench):
    saved = bench.save()
    for options in ({"chain": "nowhere"}, {"repo": "other"}, {"prompt": " "}, {"schema": {"type": "nothing"}}):
        with pytest.raises(InvalidInput):
            bench.save(**options)
    assert bench.client.get_schedule("nightly") == saved


def test_workers_that_claimed_the_same_tick_make_one_job(bench):
    bench.save(overlap="allow")
    bench.age(HOUR)
    for claim in [bench.claim() for _ in range(3)]:
        bench.runner().fire(claim.schedules[0], claim.at)
    assert len(bench.jobs) == 1


def test_a_tick_whose_worker_died_after_claiming_it_is_fired_by_another(bench):
    bench.save()
    bench.age(HOUR)
    assert bench.claim().schedules
    until(bench.runner().fire_due)
    assert len(bench.jobs) == 1


def test_a_firing_whose_reply_was_lost_is_neither_repeated_nor_taken_for_failed(bench, monkeypatch):
    settle = Firings.settle

    def settle_and_lose_the_reply(*arguments):
        if settle(*arguments) == "fired":
            raise StoreUnavailable("Cannot reach Redis")

    monkeypatch.setattr(Firings, "settle", settle_and_lose_the_reply)
    bench.save(overlap="allow")
    schedule = bench.fire(HOUR)
    assert (len(bench.jobs), schedule.error) == (1, None)


@pytest.mark.parametrize("change", ["pause_schedule", "unschedule"])
def test_a_slow_worker_does_not_fire_what_was_stopped_meanwhile(bench, change):
    bench.save()
    bench.age(HOUR)
    claim = bench.claim()
    getattr(bench.client, change)("nightly")
    bench.runner().fire(claim.schedules[0], claim.at)
    assert bench.jobs == []


def test_saving_again_neither_shifts_nor_repeats_nor_loses_a_tick(bench):
    bench.save(overlap="allow")
    fired = bench.fire(HOUR)
    assert bench.save(overlap="allow") == fired == bench.fire()

    bench.age(HOUR)
    bench.save("another task", overlap="allow")
    bench.fire()
    assert [job.prompt for job in bench.jobs] == ["another task", "task"]


def test_a_new_timing_counts_from_now_and_keeps_the_record(bench):
    bench.save()
    bench.fire(HOUR)
    bench.age(HOUR / 2)
    bench.save(every=60, overlap="allow")
    assert (bench.fire().runs, bench.fire(60).runs) == (1, 2)


def test_a_pause_outlasts_saving_and_its_ticks_are_not_made_up_for(bench):
    bench.save(missed="all")
    bench.client.pause_schedule("nightly", by="ops")
    bench.save("another task", every=60, missed="all")
    paused = bench.fire(HOUR)
    assert (paused.paused, paused.paused_by, paused.next_run_at) == (True, "ops", None)

    bench.client.resume_schedule("nightly")
    assert (bench.fire().runs, bench.fire(60).runs) == (0, 1)


def test_resuming_a_schedule_that_is_not_paused_loses_no_tick(bench):
    bench.save()
    bench.age(HOUR)
    bench.client.resume_schedule("nightly")
    assert bench.fire().runs == 1


@pytest.mark.parametrize(
    ("overlap", "runs_meanwhile", "runs_afterwards", "skipped"),
    [(None, 1, 1, 2), ("wait", 1, 2, 1), ("allow", 3, 3, 0)],
)
def test_ticks_during_an_unfinished_run_follow_the_overlap_rule(
    bench, overlap, runs_meanwhile, runs_afterwards, skipped
):
    bench.save(overlap=overlap)
    bench.fire(HOUR)
    lease = bench.take()
    bench.fire(HOUR)
    assert bench.fire(HOUR + 60).runs == runs_meanwhile
    bench.finish(lease)
    schedule = bench.fire()
    assert (schedule.runs, schedule.skipped.overlap, schedule.skipped.missed) == (runs_afterwards, skipped, 0)


@pytest.mark.parametrize(("missed", "runs"), [(None, 1), ("skip", 0), ("all", 5)])
def test_ticks_of_an_outage_follow_the_rule_and_are_counted(bench, missed, runs):
    bench.save(missed=missed, overlap="allow")
    schedule = bench.fire(5.5 * HOUR)
    assert (schedule.runs, schedule.skipped.missed) == (runs, 5 - runs)
    assert len({job.scheduled_for for job in bench.jobs}) == runs


def test_missed_ticks_that_are_all_run_take_turns(bench):
    bench.save(missed="all")
    assert bench.fire(2.5 * HOUR).runs == 1
    bench.finish(bench.take())
    assert bench.fire().runs == 2


def test_run_now_moves_no_tick_and_counts_as_an_unfinished_run(bench):
    saved = bench.save()
    bench.client.run_schedule("nightly")
    second = bench.client.run_schedule("nightly", by="ops")
    schedule = bench.client.get_schedule("nightly")
    assert (schedule.next_run_at, schedule.last_run.job_id) == (saved.next_run_at, second.id)
    assert (schedule.last_run.tick, second.scheduled_for, second.history[0].detail) == (None, None, "by ops")

    bench.client.cancel(second.id)
    bench.client.delete(second.id)
    schedule = bench.fire(HOUR)
    assert (schedule.skipped.overlap, schedule.last_run.state) == (1, None)


def schedule_findings(bench):
    return [finding for finding in bench.client.findings() if finding.key.startswith("schedule")]


@pytest.mark.parametrize(
    ("cause", "code"), [("repo", "unknown_repo"), ("backend", "unknown_backend"), ("memory", "store_full")]
)
def test_a_firing_that_fails_shows_and_is_made_up_for(bench, cause, code):
    bench.save(repo="billing", chain="b")
    if cause == "repo":
        bench.announce("worker", fires_schedules=True)
    elif cause == "backend":
        bench.announce("worker", backends="a", repos=["billing"], fires_schedules=True)
    else:
        bench.raw.config_set("maxmemory", 1)

    first = bench.fire(HOUR)
    failing = bench.fire(HOUR)
    assert (failing.error.code, failing.error.since, failing.runs) == (code, first.error.since, 0)
    [finding] = schedule_findings(bench)
    assert (finding.tone, failing.error.message in finding.advice) == ("bad", True)

    bench.raw.config_set("maxmemory", 0)
    bench.announce("worker", repos=["billing"], fires_schedules=True)
    mended = bench.fire()
    assert (mended.error, mended.runs, mended.skipped.failed, schedule_findings(bench)) == (None, 1, 1, [])


def test_a_schedule_that_a_worker_cannot_read_holds_up_no_other(bench):
    bench.client.schedule("later", "task", cron="@daily")
    bench.raw.hset("shunter:schedule:later", "timing", '{"cron": "0 0 * * *", "timezone": "Mars/Olympus"}')
    bench.save()
    assert bench.fire(HOUR).runs == 1
    [finding] = schedule_findings(bench)
    assert "Mars/Olympus" in finding.advice
    assert [schedule.name for schedule in bench.client.schedules()] == ["later", "nightly"]


def test_idle_schedules_are_not_read(bench):
    for number in range(45):
        bench.client.schedule(f"s{number}", "task", every=HOUR)
    runner = bench.runner()
    while runner.fire_due():
        pass
    bench.raw.config_resetstat()
    runner.fire_due()
    assert not [command for command in bench.raw.info("commandstats") if command.startswith("cmdstat_h")]


def test_the_number_of_schedules_is_limited(bench, monkeypatch):
    monkeypatch.setattr("shunter.store.schedules.MOST_SCHEDULES", 1)
    bench.save()
    bench.save("another task")
    with pytest.raises(InvalidInput, match="limit"):
        bench.client.schedule("other", "task", every=5)


def test_storing_one_that_no_worker_would_fire_says_so(bench):
    bench.announce("worker", features=None)
    with pytest.warns(UserWarning, match="release that ignores schedules"):
        assert bench.save().warnings
    [finding] = schedule_findings(bench)
    assert finding.title == "1 schedule cannot fire"


def test_removing_leaves_the_jobs_and_no_key(bench):
    bench.save()
    bench.fire(HOUR)
    with pytest.raises(JobNotFound) as raised:
        bench.client.unschedule("nighty")
    assert raised.value.hint == "Did you mean 'nightly'?"
    assert bench.client.unschedule("nightly").runs == 1
    assert (len(bench.jobs), bench.client.schedules(), bench.raw.keys("shunter:schedule*")) == (1, [], [])


def test_the_asynchronous_client_has_the_same(bench):
    async def use():
        async with AsyncClient(settings=bench.settings) as client:
            await client.schedule("a", "task", cron="0 2 * * *", timezone="Asia/Kolkata")
            assert (await client.pause_schedule("a")).paused
            job = await client.run_schedule("a")
            assert (await client.resume_schedule("a")).next_run_at.strftime("%H:%M") == "20:30"
            assert (await client.get_schedule("a")).last_run.job_id == job.id
            await client.unschedule("a")
            assert await client.schedules() == []

    asyncio.run(use())
