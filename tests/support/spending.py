"""Attempts that cost something, recorded through the store's own scripts, and spending on earlier days."""

import json
from datetime import UTC, datetime, timedelta

from shunter import Settings
from shunter.model.attempt import ReviewVerdict, Usage
from shunter.model.failures import Category, Failure
from shunter.model.fleet import WorkerInfo
from shunter.model.job import Result
from shunter.model.verdicts import Verdict
from shunter.submission.features import supported_features
from shunter.submission.known_names import known_names_of
from tests.support.nights import DAY_SECONDS, REPOS


class Spender:
    def __init__(self, night):
        self.night = night
        self.client = night.client
        self.announce("worker", repos=REPOS)  # or a job with a tenant or a review would wait for one

    def announce(self, name, **settings):
        """A live worker with those settings."""
        worker = WorkerInfo(
            name=name,
            queues=("default",),
            concurrency=1,
            max_access="unsafe",
            started_at=datetime.now(UTC),
            catalog=known_names_of(Settings(**settings)),
            features=supported_features(),
        )
        self.night.store.fleet.announce(worker, {}, 3600)

    def attempt(self, job_id, *, error=None, usage=None, seconds=1, route=None, last=False, approves=True, twice=False):
        """`route` is for the next attempt. `twice` repeats the write, as a worker does that has lost the reply."""
        lease = self.night.claim(job_id)
        attempt = lease.attempt
        route = tuple(route or lease.route)
        changes = {"error": error, "usage": usage, "ended_at": attempt.started_at + timedelta(seconds=seconds)}
        verdict = Verdict("succeed")
        result = None
        if error:
            verdict = Verdict("fail", error=error) if last else Verdict("resend", "again", route)
        elif attempt.role == "reviewer":
            changes["verdict"] = ReviewVerdict(round=1, approved=approves)
            result = Result(text="Done.", backend=lease.job.authors_attempts[-1].backend)
            if not approves:
                verdict = Verdict("resend", "handed back to the author", route)
        else:
            result = Result(text="Done.", backend=attempt.backend)
            if lease.job.review:
                verdict = Verdict("resend", "handed to a reviewer", route, reviewers=route)
        for _ in range(2 if twice else 1):
            self.night.leases.record(lease, attempt.model_copy(update=changes), verdict, result=result)

    def ran(self, *outcomes, cost_usd=None, tokens=100, estimated=False, seconds=1, **options):
        """A new job whose attempts went as `outcomes` say: each is "ok" or a category, and spent the same."""
        job_id = self.client.submit("task", **options).id
        usage = Usage(input_tokens=tokens, cost_usd=cost_usd, estimated=estimated)
        for number, outcome in enumerate(outcomes, 1):
            error = None if outcome == "ok" else Failure.of(Category(outcome), "It went wrong")
            self.attempt(job_id, error=error, usage=usage, seconds=seconds, last=number == len(outcomes))
        return job_id

    def released_worker_spent(self, backend, *, attempts, cost_usd=None):
        """As release 7963fd4 counts it."""
        today = today_of(self.night)
        usage = f"shunter:usage:{today}"
        amounts = {"attempts": attempts, "input_tokens": 100, "output_tokens": 0, "tokens": 100, "cost_usd": cost_usd}
        for measure, amount in amounts.items():
            if amount is not None:
                self.night.raw.hincrbyfloat(usage, f"{measure}|{backend}|", amount)
        self.night.raw.zadd("shunter:periods", {usage: (today + 1) * DAY_SECONDS})

    def make_older(self, *, days):
        """Moves all that has been spent so far back in time."""
        raw = self.night.raw
        for key, ends_at in raw.zrange("shunter:periods", 0, -1, withscores=True):
            family, _, day = key.rpartition(":")
            if not family.endswith("errors"):
                raw.rename(key, f"{family}:{int(day) - days}")
                raw.zrem("shunter:periods", key)
                raw.zadd("shunter:periods", {f"{family}:{int(day) - days}": ends_at - days * DAY_SECONDS})


def today_of(night):
    return int(night.client.now().timestamp() // DAY_SECONDS)


def fill_days(night, *, days, repos):
    """Counters for the days before today, on each of which every repository had one success."""
    spent = {"attempts": 1, "input_tokens": 412_345, "output_tokens": 12_345, "cost_usd": 1.234567}
    backends = ("claude", "codex")
    breakdown = {
        f"{backends[number % 2]}|author|tenant-{number % 5}|service-number-{number}": json.dumps(
            spent | {"succeeded": 1, "seconds": 312.5}
        )
        for number in range(repos)
    }
    usage = {
        f"{measure}|{backend}|": amount * len(range(first, repos, 2))
        for first, backend in enumerate(backends)
        for measure, amount in spent.items()
    }
    today = today_of(night)
    for day in range(today - days, today):
        for key, fields in ((f"shunter:usage:{day}", usage), (f"shunter:breakdown:{day}", breakdown)):
            night.raw.hset(key, mapping=fields)
            night.raw.zadd("shunter:periods", {key: (day + 1) * DAY_SECONDS})
