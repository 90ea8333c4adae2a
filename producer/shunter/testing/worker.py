"""The fake's worker. It has no thread: whoever calls the store does its work."""

import json
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from shunter.model.attempt import Attempt
from shunter.model.build import is_last_job, merged_jobs
from shunter.model.failures import Category, Failure
from shunter.model.job import Job
from shunter.model.publication import own_branch
from shunter.settings.sections import Settings
from shunter.store import counters
from shunter.store.parts import artifact_part
from shunter.store.records import to_job
from shunter.store.spending import DAY_SECONDS
from shunter.testing.memory.database import MemoryDatabase
from shunter.testing.memory.keys import Hash
from shunter.testing.memory.scripts import WORKER_NAME
from shunter.testing.memory.spending import break_down
from shunter.testing.replies import BASE_COMMIT, PENDING, Outcome, Reply, outcome_of


class ScriptedWorker:
    """Makes one attempt at each job. A scripted failure is the job's end, as if every retry and fallback had failed."""

    def __init__(self, settings: Settings, database: MemoryDatabase, script: Callable[[Job], Any]) -> None:
        self._settings = settings
        self._lock = database.lock
        self._keys = database.keys
        self._lifecycle = database.lifecycle
        self._script = script
        self._working = threading.Lock()

    def work(self) -> None:
        """Answers every job that is ready. The script runs outside the store's lock, so it may call the client."""
        if not self._working.acquire(blocking=False):
            return
        try:
            for job in iter(self._claim, None):
                self.answer(job, self._merge if is_last_job(job) else self._script)
        finally:
            self._working.release()

    def answer(self, job: Job, script: Callable[[Job], Any]) -> bool:
        """Ends the job's attempt as scripted. False if that attempt is over, such as by a cancel."""
        if not self._is_running(job):
            return False
        try:
            scripted = script(job)
            if scripted is PENDING:
                return True
            outcome = outcome_of(job, scripted, self._settings.backends[job.attempts[-1].backend].type)
        except BaseException as error:  # the test's own fault: it is raised there, and no waiter is left to hang
            self._record(job, Outcome(Failure.of(Category.CRASHED, f"The scripted answer raised {error!r}")))
            raise
        return self._record(job, outcome)

    def _merge(self, job: Job) -> Reply:
        """A build's last job calls no agent. With no repository to merge in, its features' patches are only joined."""
        upstream = {job_id: to_job(self._keys.jobs[job_id]) for job_id in job.after}
        patches = [merged.result.patch or "" for merged in merged_jobs(job, upstream) if merged.result]
        return Reply("Merged", patch="".join(dict.fromkeys(patches)))

    def _is_running(self, job: Job) -> bool:
        record = self._keys.jobs.get(job.id, {})
        return record.get("state") == "running" and int(record["attempts"]) == len(job.attempts)

    def _claim(self) -> Job | None:
        with self._lock:
            self._lifecycle.settle()
            queued = [record for record in self._lifecycle.unfinished.values() if record["state"] == "queued"]
            if not queued:
                return None
            record = min(queued, key=lambda record: (-int(record["priority"]), int(record["created"])))
            backend = self._lifecycle.open_backends(record)[0]
            number = int(record["attempts"]) + 1
            start = {"backend": backend, "worker": WORKER_NAME, "started_at": self._keys.now()}
            record |= {"attempts": str(number), f"attempt:{number}": json.dumps(start), "backend": backend}
            record["labels"] += f"\nbackend:{backend}"
            self._lifecycle.move(record, "running", "started", f"attempt {number} on {backend}")
            return to_job(record)

    def _record(self, job: Job, outcome: Outcome) -> bool:
        with self._lock:
            if not self._is_running(job):
                return False
            record = self._keys.jobs[job.id]
            failure = outcome.end if isinstance(outcome.end, Failure) else None
            ended_at = datetime.fromtimestamp(self._keys.now(), UTC)
            changes = {"ended_at": ended_at, "error": failure, "usage": outcome.usage, "exit_code": int(bool(failure))}
            attempt = job.attempts[-1].model_copy(update=changes)
            record[f"outcome:{attempt.number}"] = attempt.model_dump_json()
            record[f"log:{attempt.number}"] = outcome.log
            self._count(job, attempt)
            if failure:
                self._lifecycle.note(record, "attempt_failed", f"{attempt.backend}: {failure.message}")
                self._lifecycle.fail(record, failure, attempt.backend)
                return True
            record["result"] = outcome.end.model_dump_json()
            for path, content in outcome.artifacts.items():
                self._keys.parts[job.id][artifact_part(path).name] = content
            if job.repo:
                record["base_commit"] = BASE_COMMIT
            if job.publish:
                self._aim_publication(job, record)
            self._lifecycle.succeed(record)
            return True

    def _aim_publication(self, job: Job, record: Hash) -> None:
        publication: dict[str, Any] = {"branch": own_branch(job.id), "base": job.ref}
        followed = self._keys.jobs.get(job.follows or "", {})
        if followed.get("publishing") == "owed":
            publication = json.loads(followed["publication"])
        record["publication"] = json.dumps(publication)
        record["publishing"] = "owed" if json.loads(record["result"])["patch"] else "empty"

    def _count(self, job: Job, attempt: Attempt) -> None:
        record = self._keys.jobs[job.id]
        self._keys.add("stats", counters.stats(attempt, job.created_at))
        for key in self._keys.period_keys(record, "usage", DAY_SECONDS):
            self._keys.add(key, counters.usage(attempt, job.tags))
        break_down(self._keys, record, counters.breakdown(job, attempt))
        if job.batch:
            self._keys.add(f"batch:{job.batch}", counters.batch_usage(attempt))
