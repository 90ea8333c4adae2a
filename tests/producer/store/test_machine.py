"""Hypothesis plays producers, operators, workers and faults against the store's scripts, on a real Redis."""

import json
import os
import sys
from collections import defaultdict
from datetime import UTC, datetime

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from shunter import Settings
from shunter.errors import Conflict, JobNotFound
from shunter.model.failures import Category, Failure
from shunter.model.job import Result
from shunter.store import Store
from shunter.store.new_jobs import NewJob
from shunter.store.worker_side.leases import Leases, LogPiece, new_token
from shunter_worker import policy

LIMITS = {"a": 2, "b": None}
ENDED = ("succeeded", "failed", "cancelled")
LASTING = {"format", "created", "position", "stats", "backend", "backends", "periods", "errors", "usage", "causes"}
LASTING |= {"breakdown"}
FOREVER = 1e12
EXAMPLES = int(os.environ.get("MACHINE_EXAMPLES", 40))
FAILURES = ("crashed", "quota", "auth", "overloaded", "refused", "interrupted", "invalid_output")
backends = st.sampled_from(list(LIMITS))
places = st.integers(0, 50)


def pick(things, place):
    """A list of one of them, or of none if there are none."""
    return [list(things)[place % len(things)]] if things else []


class Machine(RuleBasedStateMachine):
    """No wait or lease ends by itself within a run: rules back-date them."""

    def __init__(self, store, raw):
        super().__init__()
        raw.flushall()
        raw.hset("shunter:backend:a", "limit", LIMITS["a"])
        self.store, self.raw = store, raw
        self.leases = Leases(store.database, lease_seconds=3600, log_bytes=1024)
        self.settings = Settings.model_validate({"retry": {"attempts": 2, "backoff_seconds": 3600}})
        self.ids = []
        self.held = []  # every lease that has not reported yet, whether or not it still counts
        self.taken = []  # every message that has left its lane
        self.outcomes = {}
        self.endings = {}

    def records(self):
        with self.raw.pipeline(transaction=False) as pipeline:
            for job_id in self.ids:
                pipeline.hgetall(f"shunter:job:{job_id}")
            return {record["id"]: record for record in pipeline.execute() if record}

    def lanes(self):
        return sorted(self.raw.keys("shunter.*"), key=lambda lane: lane.partition("\x06\x16")[2])

    # Producers and operators

    @rule(
        chain=st.sampled_from(["a", "ab", "ba"]),
        after=st.lists(places, max_size=2),
        needs=st.sampled_from(["all", "any"]),
        identity=st.sampled_from([{}, {}, {}, {"idempotency_key": "k"}, {"flight": "f"}]),
        delay=st.sampled_from([0, 0, 0, 3600]),
        priority=st.sampled_from([5, 9]),
    )
    def submit(self, chain, after, needs, identity, delay, priority):
        after = list({job_id: None for place in after for job_id in pick(self.records(), place)})
        new = NewJob(
            f"{len(self.ids):024x}", "prompt", "task", {}, list(chain), "default", priority, 86400, delay, ["tag:x"],
            fingerprint="same", after=after, needs=needs, **identity,
        )  # fmt: skip
        [job] = self.store.jobs.submit([new])
        assert self.store.jobs.submit([new])[0].id == job.id, "repeating a call is safe"
        if job.id == new.id:
            self.ids.append(job.id)
        else:
            assert identity

    @initialize(running=st.integers(0, 4))
    def begin_with_a_busy_fleet(self, running):
        for chain in ("a", "ab", "a", "ab"):
            self.submit(chain, [], "all", {}, 0, 5)
        self.claim(running)

    @rule(place=places)
    def cancel(self, place):
        for job_id in pick(self.records(), place):
            job = self.store.jobs.cancel(job_id, "Cancelled")
            assert job.ended or job.cancel_requested

    @rule(place=places)
    def retry(self, place):
        for job_id in pick(self.ids, place):
            try:
                job = self.store.jobs.retry(self.store.jobs.get(job_id), "by a test", ())
            except (Conflict, JobNotFound):
                return
            assert not job.ended
            assert self.endings.pop(job_id)[0] != "succeeded"
            self.endings = {id: ending for id, ending in self.endings.items() if "dependency_failed" not in ending[1]}

    @rule(backend=backends, why=st.sampled_from([None, "Paused"]))
    def pause_or_resume(self, backend, why):
        if why:
            self.store.fleet.pause(backend, why)
        else:
            self.store.fleet.resume(backend)

    # Workers

    @rule(count=st.integers(1, 3))
    def claim(self, count):
        for _ in range(count):
            for lane in self.lanes()[:1]:
                self.taken.append((lane, message := self.raw.rpop(lane)))
                (job_id, ticket), token = json.loads(json.loads(message)["body"])[0], new_token()
                if lease := self.leases.claim(job_id, ticket, token, "worker"):
                    assert self.leases.claim(job_id, ticket, token, "worker") == lease, "repeating a call is safe"
                    assert not self.raw.hget(f"shunter:backend:{lease.attempt.backend}", "paused")
                    states = [job.state for job in self.store.jobs.get_many(lease.job.after)]
                    assert len(lease.job.attempts) > 1 or lease.job.needs == "any" or set(states) <= {"succeeded"}
                    self.held.append(lease)

    @rule(place=places, category=st.none() | st.sampled_from(FAILURES))
    def record(self, place, category):
        for lease in pick(self.held, place):
            self.held.remove(lease)
            self.report(lease, category)

    def report(self, lease, category):
        [standing], now = self.leases.renew([lease]), datetime.now(UTC)
        failure = Failure.of(Category(category), "It failed") if category else None
        attempt = lease.attempt.model_copy(update={"error": failure, "ended_at": now})
        verdict = policy.decide(lease.job, [*lease.earlier, attempt], lease.route, self.settings, now, 0)
        result = None if failure else Result(text=lease.token, backend=attempt.backend)
        before = self.records()
        recorded = self.leases.record(lease, attempt, verdict, result=result, log=[LogPiece(0, "stdout", "text")])
        after = self.records()
        assert bool(recorded) == (standing != "lost") == (after != before)
        assert standing != "cancel" or recorded.state.ended
        self.leases.record(lease, attempt, verdict, result=result)
        assert self.records() == after, "repeating a call is safe"

    @rule()
    def sweep(self):
        for lease in self.leases.sweep(take_over_before=FOREVER).expired:
            self.report(lease, "worker_lost")

    @rule()
    def purge(self):
        self.leases.purge(0)

    # Faults, and the passing of time

    @rule(place=places)
    def drop_a_message(self, place):
        for lane in pick(self.lanes(), place):
            [message] = pick(self.raw.lrange(lane, 0, -1), place)
            self.raw.lrem(lane, 1, message)
            self.taken.append((lane, message))

    @rule(place=places, first=st.booleans())
    def deliver_an_old_message_again(self, place, first):
        for lane, message in pick(self.taken, place):
            (self.raw.rpush if first else self.raw.lpush)(lane, message)

    @rule(place=places)
    def end_a_lease_or_a_wait(self, place):
        for record in pick(self.records().values(), place):
            self.back_date(record)
        self.sweep()

    @rule(place=places, category=st.none() | st.sampled_from(FAILURES))
    def report_after_the_job_has_moved_on(self, place, category):
        for lease in pick(self.held, place):
            self.held.remove(lease)
            if record := self.records().get(lease.job.id):
                self.back_date(record)
            self.sweep()
            self.claim(3)
            self.report(lease, category)

    def back_date(self, record):
        """Only what the store itself has made due before the deadline: a job that it forgot stays forgotten."""
        due = self.raw.zscore("shunter:due", record["id"])
        if due is not None and due < float(record["deadline"]) - 1:
            self.raw.zadd("shunter:due", {record["id"]: 0})
            self.raw.hdel(f"shunter:job:{record['id']}", "not_before")

    @rule(place=places)
    def pass_a_deadline(self, place):
        for job_id in pick(self.records(), place):
            self.raw.hset(f"shunter:job:{job_id}", "deadline", 1)
            self.raw.zadd("shunter:due", {job_id: 1}, xx=True)

    @rule(backend=backends)
    def end_a_closure(self, backend):
        if self.raw.hexists(f"shunter:backend:{backend}", "closed"):
            self.raw.hset(f"shunter:backend:{backend}", mapping={"probe_at": 1, "reopens_at": 1})
        self.raw.delete(f"shunter:called:{backend}")

    # What must always hold

    def members(self):
        """Every set and sorted set of job ids, by its name."""
        families = ("due", "ended", "ids", "index:", "running:", "closed:", "full:", "fallback:", "sent:", "called:")
        names = [name for name in self.raw.keys("shunter:*") if name.removeprefix("shunter:").startswith(families)]
        with self.raw.pipeline(transaction=False) as pipeline:
            for name in names:
                pipeline.zunion([name])
            return {
                name.removeprefix("shunter:"): set(ids) for name, ids in zip(names, pipeline.execute(), strict=True)
            }

    @invariant()
    def indexes_slots_and_lines_match_the_records(self):
        expected, actual, records = defaultdict(set), self.members(), self.records()
        for job_id, record in records.items():
            state = record["state"]
            names = ["ids", "ended" if state in ENDED else "due", f"index:state:{state}"]
            names += [f"index:{label}" for label in record["labels"].split("\n")]
            names += record.get("parked", "").split(",")
            names += [f"running:{record['backend']}"] if state == "running" else []
            for name in filter(None, names):
                expected[name].add(job_id)
        for name in [name for name in actual if name.startswith(("sent:", "called:"))]:
            assert all(records[job_id]["state"] == "queued" for job_id in actual.pop(name))
        assert actual == expected
        for name, limit in LIMITS.items():
            running = actual.get(f"running:{name}", set())
            assert not limit or len(running) <= limit
            assert self.raw.hget(f"shunter:backend:{name}", "probe") in {None, *running}

    @invariant()
    def each_attempt_and_each_job_ends_once(self):
        for job_id, record in self.records().items():
            running, attempts = record["state"] == "running", int(record["attempts"])
            assert running == ("lease" in record)
            for number in range(1, attempts + 1):
                outcome = record.get(f"outcome:{number}")
                assert (outcome is None) == (running and number == attempts)
                assert not outcome or self.outcomes.setdefault((job_id, number), outcome) == outcome
            ending = (record["state"], record.get("result", "") + record.get("error", ""), attempts)
            assert bool(ending[1]) == (record["state"] in ENDED)
            if ending[1] or job_id in self.endings:
                assert self.endings.setdefault(job_id, ending) == ending

    def settle(self):
        """The faults stop, and every worker so far is dead. All jobs must end, and retention must leave nothing."""
        self.held.clear()
        for name in LIMITS:
            if self.raw.hexists(f"shunter:backend:{name}", "paused"):
                self.store.fleet.resume(name)
        for _ in range(10 + 3 * len(self.ids)):
            if not (unfinished := [record for record in self.records().values() if record["state"] not in ENDED]):
                break
            for record in unfinished:
                self.back_date(record)
            for name in LIMITS:
                self.end_a_closure(name)
            self.sweep()
            while self.lanes():
                self.claim(1)
                self.record(0, None)
        assert not unfinished
        self.indexes_slots_and_lines_match_the_records()
        self.each_attempt_and_each_job_ends_once()
        self.sweep()
        self.purge()
        assert {name.split(":")[1] for name in self.raw.keys("shunter:*")} <= LASTING

    def teardown(self):
        if sys.exc_info()[0] is None:
            self.settle()


def test_the_store_keeps_its_invariants_under_any_order_of_work_and_faults(redis_server):
    store = Store(Settings.model_validate({"redis_url": redis_server.url}))
    bounds = settings(
        max_examples=EXAMPLES,
        stateful_step_count=40,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(lambda: Machine(store, redis_server.raw), settings=bounds)
    finally:
        store.close()
