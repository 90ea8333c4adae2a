"""Workers, pipelines, builds and approvals for the dashboard to show, all played by hand against the store."""

from datetime import UTC, datetime, timedelta

from shunter import Settings
from shunter.model.attempt import Usage
from shunter.model.failures import Category, Failure
from shunter.model.fleet import Withheld, WorkerInfo
from shunter.model.job import Result
from shunter.model.publication import Publication, own_branch
from shunter.model.verdicts import Verdict
from shunter.store.worker_side.leases import new_token
from shunter.store.worker_side.publications import Publications
from shunter.submission.features import supported_features
from shunter.submission.known_names import known_names_of
from tests.support.nights import REPOS
from tests.support.trackers import feature, tracker_data

WORKER = "w1@build-01"
TEAM_LINE = "@pm Plan a CSV export of invoices -> @builder-1 Build it -> @reviewer Check it against the plan"
PULL_REQUEST = "https://git.example.com/billing/pulls/42"
FEATURES = {
    "Card model": [],
    "Earn stamps": ["F001"],
    "Redeem a drink": ["F001"],
    "Monthly statement": ["F002", "F003"],
    "Staff login": [],
}


class BusyFleet:
    def __init__(self, night):
        self.night = night
        self.client = night.client
        self.publications = Publications(night.store.database, 3600)
        self.announce(WORKER)

    def announce(self, name, **fields):
        catalog = known_names_of(Settings(repos=REPOS))
        usual = {
            "queues": ("default",),
            "concurrency": 4,
            "max_access": "edit",
            "started_at": datetime.now(UTC) - timedelta(hours=9),
            "catalog": catalog.model_copy(update={"publishes": dict.fromkeys(REPOS, ("branch", "pr"))}),
            "features": supported_features(),
            "fires_schedules": True,
        }
        self.night.store.fleet.announce(WorkerInfo(name=name, **usual | fields), {}, 3600)

    def start(self, job_id, worker=WORKER):
        """The lease, or None if a gate holds the job back."""
        ticket = int(self.night.raw.hget(f"shunter:job:{job_id}", "ticket"))
        return self.night.leases.claim(job_id, ticket, new_token(), worker)

    def finish(self, job_id, outcome="ok", *, message="It went wrong", cost_usd=0.25, patch=None):
        """One attempt. `outcome` is "ok", or the category with which the job fails."""
        lease = self.start(job_id)
        if lease.job.publish:
            aim = Publication(branch=own_branch(job_id), base="main")
            self.publications.aim(job_id, lease.job.repo, aim, needs_approval=False)
        usage = Usage(input_tokens=41_000, output_tokens=1000, cost_usd=cost_usd)
        error = None if outcome == "ok" else Failure.of(Category(outcome), message)
        attempt = lease.attempt.model_copy(update={"error": error, "usage": usage, "ended_at": datetime.now(UTC)})
        if error:
            self.night.leases.record(lease, attempt, Verdict("fail", error=error))
            return
        changes = {"patch": patch or "diff --git a/src/tax.py b/src/tax.py\n", "changed_files": ("src/tax.py",)}
        result = Result(text="Tax is now rounded once, on the total.", backend=attempt.backend, **changes)
        self.night.leases.record(lease, attempt, Verdict("succeed"), result=result)

    def open_pull_request(self):
        """For the one job that waits to be published."""
        [line] = self.publications.due_lines()
        lease = self.publications.claim(line, needs_approval=False)
        self.publications.succeed(lease, Publication(branch=own_branch(lease.job_id), url=PULL_REQUEST, number=42))

    def broken_team_line(self):
        """The jobs of three stages, of which the middle one has failed."""
        jobs = self.client.team(TEAM_LINE).jobs
        self.finish(jobs[0].id)
        self.finish(jobs[1].id, "verify_failed", message="pytest failed: 2 of 48 tests")
        return jobs

    def build(self, **options):
        """A diamond, one feature by itself, and one that was done before."""
        features = [
            feature(number, name=name, dependencies=dependencies)
            for number, (name, dependencies) in enumerate(FEATURES.items(), 1)
        ]
        features.append(feature(len(features) + 1, name="Menu page", status="completed"))
        return self.client.build(tracker_data(*features), "billing", wait=False, **options)

    def awaiting_publication(self, prompt="Round tax once", patch=None, **options):
        job = self.client.submit(prompt, repo="billing", access="edit", publish="pr", approval="publish", **options)
        self.finish(job.id, patch=patch)
        return job.id

    def troubled_workers(self):
        """Beside the healthy one: one that lacks a CLI, one that lacks a repository, and one that is stopping."""
        no_cli = Withheld(scope="backend", name="claude", message="claude is not installed")
        self.announce("w1@build-02", withheld=[no_cli])
        no_repo = Withheld(scope="repo", name="shop", message="Its folder does not exist")
        self.announce("w1@gpu-01", queues=["heavy"], withheld=[no_repo])
        self.announce("w1@build-03", draining=True)
