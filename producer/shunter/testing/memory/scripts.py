"""A method for each Lua script that a client runs. The script of the same name says what it takes and returns."""

import json
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from shunter.model.failures import Category, Failure
from shunter.model.fleet import WorkerInfo
from shunter.model.graph import Spent
from shunter.settings.sections import Settings
from shunter.store.parts import FILES
from shunter.store.records import to_job
from shunter.submission.features import supported_features
from shunter.submission.known_names import known_names_of
from shunter.testing.memory.keys import Hash, Keys, labels_of, listed, spec_of, within
from shunter.testing.memory.lifecycle import Lifecycle
from shunter.testing.memory.spending import SpendingScripts
from shunter.text import folded

WORKER_NAME = "fake"


def _flat(record: Hash | None) -> list[str]:
    return [word for pair in (record or {}).items() for word in pair]


class JobScripts:
    """Storing and changing jobs."""

    def __init__(self, keys: Keys, lifecycle: Lifecycle, settings: Settings) -> None:
        self._keys = keys
        self._jobs = keys.jobs
        self._lifecycle = lifecycle
        self._settings = settings
        self._latest_created = 0

    def submit(self, mode: str, *arguments: str) -> list[Any]:
        new_jobs = [
            {**json.loads(control), "spec": spec, "prompt": prompt}
            for control, spec, prompt in zip(arguments[::3], arguments[1::3], arguments[2::3], strict=True)
        ]
        planned: dict[str, dict[str, Any]] = {}
        ids = []
        for place, new in enumerate(new_jobs, 1):
            existing = self._standing_for(new, planned)
            if existing and existing.get("fingerprint") != new.get("fingerprint"):
                return ["conflict", place, existing["id"]]
            if not existing:
                planned[new["id"]] = new
            ids.append((existing or new)["id"])
        if mode == "check":
            return ["ok"]
        for new in planned.values():
            self._store(new)
        return ["ok", *(_flat(self._jobs[job_id]) for job_id in ids)]

    def _standing_for(self, new: dict[str, Any], planned: dict[str, dict[str, Any]]) -> dict[str, Any] | None:
        """The job that has the new one's idempotency key, or is the same search and is unfinished."""
        if "key" in new:
            owner = self._jobs.get(self._keys.strings.get(f"key:{new['key']}", ""))
            return owner or next((job for job in planned.values() if job.get("key") == new["key"]), None)
        if "flight" in new:
            unfinished = self._lifecycle.unfinished.values()
            return next((job for job in unfinished if job.get("flight") == new["flight"]), None)
        return None

    def _store(self, new: dict[str, Any]) -> None:
        self._latest_created = max(int(self._keys.now() * 1e6), self._latest_created + 1)
        job = {name: str(value) for name, value in new.items()}
        job |= {"created": str(self._latest_created), "attempts": "0", "events": "0", "ticket": "0"}
        repo = self._settings.repos.get(spec_of(job).get("repo", ""))
        if repo and repo.require_approval:
            job["approval"] = f"{job.get('approval', '')},{repo.require_approval}"
        self._jobs[job["id"]] = job
        if "files" in job:
            self._keys.parts[job["id"]][FILES.name] = job.pop("files").encode()
        if "key" in job:
            self._keys.strings[f"key:{job['key']}"] = job["id"]
        batch = new.get("batch")
        if batch and batch["id"] not in self._keys.sets["batches"]:
            now = self._keys.now()
            self._keys.hashes[f"batch:{batch['id']}"] |= {**batch, "created": str(now)}
            self._keys.sets["batches"][batch["id"]] = self._latest_created
            self._keys.sets["batch_ids"][batch["id"]] = 0
        self._lifecycle.note(job, "submitted", job.get("by", ""))
        self._lifecycle.begin(job, new.get("delay", 0))

    def cancel(self, job_id: str, message: str, as_of: str) -> bool | str:
        if as_of and job_id in self._jobs and self._lifecycle.is_retried_since(self._jobs[job_id], float(as_of)):
            return "later"
        job = self._lifecycle.unfinished.get(job_id)
        if job:
            failure = Failure.of(Category.CANCELLED, message)
            if job["state"] == "running":
                outcome = {"ended_at": self._keys.now(), "error": failure.model_dump(mode="json")}
                job[f"outcome:{job['attempts']}"] = json.dumps(outcome)
            self._lifecycle.fail(job, failure)
        return job_id in self._jobs

    def retry(self, job_id: str, detail: str, chain: str, as_of: str, passed_on: str) -> list[str]:
        job = self._jobs.get(job_id)
        if not job:
            return ["missing", job_id]
        if job["state"] not in ("failed", "cancelled"):
            return ["state", job["state"]]
        if as_of and float(job["ended"]) > float(as_of):
            return ["later", job_id]
        obstacle = self._lifecycle.failed_dependency(job)
        if obstacle and "publishing" not in job:
            return ["dependency", " ".join(obstacle)]
        self._lifecycle.revive(job, detail, chain or job["chain"], json.loads(passed_on))
        return ["ok", job_id]

    def approve(self, job_id: str, by: str) -> str:
        job = self._jobs.get(job_id)
        if not job:
            return "missing"
        if job.get("reason") != "approval":
            return "not_waiting"
        job["approved"] = f"{job.get('approved', '')},{job['awaits']}"
        self._lifecycle.restart_deadline(job)
        self._lifecycle.note(job, "approved", f"to {job['awaits']}, by {by}")
        self._lifecycle.admit(job)
        return "ok"

    def acknowledge(self, job_id: str, by: str, as_of: str) -> list[str]:
        job = self._jobs.get(job_id)
        if not job:
            return ["missing", job_id]
        if job["state"] != "failed":
            return ["state", job["state"]]
        if as_of and float(job["ended"]) > float(as_of):
            return ["later", job_id]
        if "acknowledged" in labels_of(job):
            return ["already", job["acknowledged_by"]]
        job |= {"acknowledged_ticket": job["ticket"], "acknowledged_by": by, "acknowledged_at": str(self._keys.now())}
        self._lifecycle.note(job, "acknowledged", f"by {by}")
        return ["ok", job_id]

    def delete(self, job_id: str, check_only: int) -> list[str]:
        job = self._jobs.get(job_id)
        if not job:
            return ["missing", ""]
        if "ended" not in job:
            return ["unfinished", job["state"]]
        for dependent in self._lifecycle.dependents(job):
            if "ended" not in dependent:
                return ["needed", dependent["id"]]
        if not check_only:
            self._remove(job)
        return ["ok", ""]

    def _remove(self, job: Hash) -> None:
        del self._jobs[job["id"]]
        self._keys.parts.pop(job["id"], None)
        self._keys.strings.pop(f"key:{job.get('key')}", None)
        batch_id = spec_of(job).get("batch")
        if batch_id and not self._keys.command("ZCARD", f"index:batch:{batch_id}"):
            del self._keys.sets["batches"][batch_id], self._keys.sets["batch_ids"][batch_id]
            del self._keys.hashes[f"batch:{batch_id}"]

    def webhook_resend(self, job_id: str, _detail: str) -> str:
        """The fake sends no webhook, so it gives up on none."""
        if job_id not in self._jobs:
            return "missing"
        return "pending" if "webhook_url" in self._jobs[job_id] else "none"


class ReadingScripts(JobScripts):
    """Finding and reading jobs and batches."""

    def get(self, prefix: str, *_remembered: str) -> list[Any]:
        ids = [job_id for job_id in self._jobs if job_id.startswith(prefix)]
        if len(ids) != 1:
            return ["missing", *ids[:5]]
        return ["ok", _flat(self._jobs[ids[0]])]

    def summaries(self, _fields: str, _spec_fields: str, *ids: str) -> list[list[str]]:
        return [_flat(self._jobs[job_id]) for job_id in ids if job_id in self._jobs]

    def find(self, wanted: int, newest: str, oldest: str, conditions: str, *labels: str) -> list[Any]:
        asked = json.loads(conditions)
        in_range = [job for job in reversed(self._jobs.values()) if within(int(job["created"]), oldest, newest)]
        found = [job for job in in_range if labels_of(job).issuperset(labels) and _meets(job, asked)]
        page = found[:wanted]
        if wanted and len(found) > wanted:
            return [page[-1]["created"], [job["id"] for job in page], wanted, 0, 0]
        return ["", [job["id"] for job in page], len(found), 0, 0]

    def read_log(self, job_id: str, attempt: int, offset: int) -> list[Any]:
        text = self._jobs.get(job_id, {}).get(f"log:{attempt}", "")
        return ["", [f"0:stdout:{text}"] if offset < len(text.encode()) else []]

    def read_steps(self, job_id: str, attempt: int, place: int) -> list[Any]:
        return ["log", *self.read_log(job_id, attempt, place)]

    def read_part(self, job_id: str, name: str, offset: int) -> list[bytes]:
        content = self._keys.parts[job_id].get(name)
        if content is None:
            return [b"", b""]
        return [b"redis", content[offset:]]

    def read_batch(self, batch_id: str, after: str, limit: int) -> list[Any]:
        ids = self._keys.command("ZRANGEBYSCORE", f"index:batch:{batch_id}", f"({after}", "+inf")
        members = [self._jobs[job_id] for job_id in ids[:limit]]
        rows = [[job["id"], job["created"], job["state"], "ended" in job] for job in members]
        return [_flat(self._keys.hashes.get(f"batch:{batch_id}")), False, rows]

    def count_batch(self, batch_id: str) -> list[Any]:
        record, _, rows = self.read_batch(batch_id, "0", len(self._jobs))
        counts = Counter(state for _, _, state, _ in rows)
        return [record, not all(ended for *_, ended in rows), [word for pair in counts.items() for word in pair]]

    def read_links(self, *ids: str) -> list[Any]:
        rows = []
        for job in map(self._jobs.__getitem__, ids):
            upstream = dict.fromkeys([*listed(job, "after"), *listed(job, "references")])
            others = [job_id for job_id in upstream if job_id not in ids]
            rows.append([[ids.index(job_id) for job_id in upstream if job_id in ids], len(others), others[:3]])
        return rows

    def trace_failures(self, *ids: str) -> list[str]:
        """One step at a time, as its caller asks again."""
        reached = []
        for job_id in ids:
            job = self._jobs.get(job_id, {})
            obstacle = "publishing" not in job and self._lifecycle.failed_dependency(job)
            reached.append(obstacle[0] if obstacle else job.get("id", ""))
        return reached

    def read_spending(self, *ids: str) -> list[Any]:
        rows = []
        for job in map(self._jobs.__getitem__, ids):
            spent = Spent.by(to_job(job).attempts)
            rows.append([spent.tokens, "" if spent.cost_usd is None else str(spent.cost_usd), int(spent.unpriced)])
        return rows

    def batch_of_keys(self, *idempotency_keys: str) -> str | None:
        for key in idempotency_keys:
            job = self._jobs.get(self._keys.strings.get(f"key:{key}", ""))
            if job and "batch" in spec_of(job):
                return str(spec_of(job)["batch"])
        return None


def _meets(job: Hash, conditions: dict[str, Any]) -> bool:
    if labels_of(job).intersection(conditions.get("without", ())):
        return False
    if "ended_since" in conditions and float(job.get("ended", -1)) < conditions["ended_since"]:
        return False
    if "search" not in conditions:
        return True
    spec = spec_of(job)
    error = json.loads(job.get("error", "{}")).get("message", "")
    text = folded("\n".join([job["prompt"], error, spec.get("repo", ""), *spec.get("tags", ())]))
    words = conditions["search"]["words"]
    return all(word["text"] in text or ("id" in word and job["id"].startswith(word["id"])) for word in words)


class Scripts(ReadingScripts, SpendingScripts):
    """The fleet and its schedules, with the rest."""

    def workers(self) -> list[Any]:
        worker = WorkerInfo(
            name=WORKER_NAME,
            queues=self._settings.queues,
            concurrency=self._settings.concurrency,
            running=sum(job["state"] == "running" for job in self._lifecycle.unfinished.values()),
            max_access=self._settings.max_access,
            started_at=datetime.fromtimestamp(self._keys.now(), UTC),
            catalog=known_names_of(self._settings),
            features=supported_features(),
            fires_schedules=True,
        )
        return ["", [worker.model_dump_json(), []]]

    def pause(self, backend: str, reason: str, _pause_only: int) -> None:
        self._keys.hashes[f"backend:{backend}"] = {"paused": reason} if reason else {}

    def schedule_save(
        self, name: str, timing: str, rules: str, template: str, preview: str, _most: int, tenant: str
    ) -> list[str]:
        now = str(self._keys.now())
        schedule = self._keys.schedules.setdefault(name, {"name": name, "created": now})
        if schedule.get("tenant", tenant) != tenant:
            return self._schedule(name)
        if timing != schedule.get("timing"):
            schedule |= {"start": now, "settled": now}
        schedule |= {"timing": timing, "rules": rules, "template": template, "preview": preview}
        if tenant:
            schedule["tenant"] = tenant
        return self._schedule(name)

    def schedule_read(self, detail: str, *names: str) -> list[list[str]]:
        return [self._schedule(name, without="template" if detail == "brief" else "") for name in names]

    def schedule_pause(self, name: str, by: str) -> list[str]:
        schedule = self._keys.schedules.get(name, {})
        if by:
            schedule.setdefault("paused", by)
        elif schedule.pop("paused", None):
            schedule["settled"] = str(self._keys.now())
        return self._schedule(name)

    def schedule_remove(self, name: str) -> list[str]:
        removed = self._schedule(name)
        self._keys.schedules.pop(name, None)
        return removed

    def schedule_run(self, name: str, *job: str) -> list[str]:
        schedule = self._keys.schedules.get(name)
        if not schedule:
            return []
        _, record = self.submit("store", *job)
        schedule["last_run"] = json.dumps({"at": self._keys.now(), "job_id": json.loads(job[0])["id"]})
        schedule["runs"] = str(int(schedule.get("runs", 0)) + 1)
        return list(record)

    def _schedule(self, name: str, without: str = "") -> list[str]:
        schedule = {field: value for field, value in self._keys.schedules.get(name, {}).items() if field != without}
        last_job = self._jobs.get(json.loads(schedule.get("last_run", "{}")).get("job_id"))
        if last_job:
            schedule["last_state"] = last_job["state"]
        return _flat(schedule)

    def _no_rows(self) -> list[Any]:
        """No notification is sent, and no tenant's spending is limited."""
        return []

    notify_failing = spent_tenants = _no_rows

    def unlabelled(self) -> list[str]:
        return [""]

    def _nothing(self, *_: object) -> None:
        """For upkeep that memory does not need, and for an archive that is never there."""

    visit_dependents = reword_waits = index_endings = archive_status = _nothing
