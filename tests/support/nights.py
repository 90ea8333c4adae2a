"""A night's jobs, ended by hand through the store's own scripts, so that a test decides how each goes."""

from datetime import UTC, datetime

from shunter.model.failures import Category, Failure
from shunter.model.job import Result
from shunter.model.verdicts import Closure, Verdict
from shunter.store import Store
from shunter.store.worker_side.leases import Leases, new_token

REPOS = {name: {"url": f"https://git.example.com/{name}.git"} for name in ("billing", "shop")}
DAY_SECONDS = 86400


class Night:
    def __init__(self, fleet, **settings):
        self.client = fleet.configure(repos=REPOS, **settings).client
        self.redis = fleet.redis
        self.raw = fleet.redis.raw
        self.store = Store(self.client.settings)
        self.leases = Leases(self.store.database, lease_seconds=3600, log_bytes=2**20)

    def close(self):
        self.store.close()

    def claim(self, job_id):
        """None if a gate holds the job back."""
        return self.leases.claim(job_id, int(self.raw.hget(f"shunter:job:{job_id}", "ticket")), new_token(), "worker")

    def attempt(self, job_id, outcome, *, last=True, message="It went wrong", closes_seconds=0, patch=None, log=()):
        """`outcome` is "ok" or a category."""
        lease = self.claim(job_id)
        failure = None if outcome == "ok" else Failure.of(Category(outcome), message)
        attempt = lease.attempt.model_copy(update={"error": failure, "ended_at": datetime.now(UTC)})
        closure = Closure(outcome, message, closes_seconds, closes_seconds, 1) if closes_seconds else None
        result = None
        if not failure:
            verdict = Verdict("succeed")
            result = Result(text="Done.", backend=attempt.backend, patch=patch)
        elif last:
            verdict = Verdict("fail", error=failure, closure=closure)
        else:
            verdict = Verdict("resend", "again", lease.route, closure=closure)
        self.leases.record(lease, attempt, verdict, result=result, log=log)

    def ran(self, *outcomes, count=1, prompt="task", message="It went wrong", **options):
        """The ids of new jobs, oldest first, whose attempts went as `outcomes` say."""
        ids = [self.client.submit(prompt, **options).id for _ in range(count)]
        for job_id in ids:
            for number, outcome in enumerate(outcomes, 1):
                self.attempt(job_id, outcome, last=number == len(outcomes), message=message)
        return ids

    def pipeline(self, stages=3, **options):
        """The ids of jobs that each come after the one before."""
        ids = []
        for _ in range(stages):
            ids.append(self.client.submit("stage", after=ids[-1:], **options).id)
        return ids

    def submitted_days_ago(self, job_id, days):
        created = int(self.raw.hget(f"shunter:job:{job_id}", "created")) - days * DAY_SECONDS * 10**6
        self.raw.hset(f"shunter:job:{job_id}", "created", created)
        for index in self.raw.scan_iter("shunter:index:*"):
            self.raw.zadd(index, {job_id: created}, xx=True)

    def causes(self, **arguments):
        return {group.failed_as: group.count for group in self.client.failures(**arguments)}
