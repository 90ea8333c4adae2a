"""How a job moves from state to state: the gates, endings and retries of `store/lua/lib`."""

import json
from typing import Any

from shunter.model.failures import Category, Failure
from shunter.model.pools import Pools, backends_of
from shunter.testing.memory.keys import Hash, Keys, listed, spec_of

_HOUR_SECONDS = 3600


class Lifecycle:
    """Nothing happens by itself: `settle` moves each job on as far as the clock and the other jobs allow."""

    def __init__(self, keys: Keys, pools: Pools) -> None:
        self._pools = pools
        self._keys = keys
        self.unfinished: dict[str, Hash] = {}

    def note(self, job: Hash, event: str, detail: str = "") -> None:
        """Adds a line to the job's history."""
        job["events"] = str(int(job["events"]) + 1)
        job[f"event:{job['events']}"] = json.dumps([self._keys.now(), event, detail])

    def is_retried_since(self, job: Hash, moment: float) -> bool:
        """Whether its history has a retry after that time."""
        history = (json.loads(job[f"event:{number}"]) for number in range(1, int(job["events"]) + 1))
        return any(at > moment and event == "retried" for at, event, _ in history)

    def move(self, job: Hash, state: str, event: str, detail: str = "") -> None:
        """The one way in which a job's state changes."""
        job.pop("reason", None)
        job["state"] = state
        job["ticket"] = str(int(job["ticket"]) + 1)
        self.note(job, event, detail)

    def begin(self, job: Hash, delay_seconds: float = 0) -> None:
        """Sets a new or retried job on its way."""
        not_before = self._keys.now() + delay_seconds
        job |= {"state": "new", "not_before": str(not_before), "deadline": str(not_before + float(job["lifetime"]))}
        job.pop("awaits_since", None)
        self.unfinished[job["id"]] = job
        self.admit(job)

    def settle(self) -> None:
        """A job comes after older ones only, so one pass from the oldest is enough."""
        waiting = [job for job in self.unfinished.values() if job["state"] == "waiting"]
        for job in sorted(waiting, key=lambda job: int(job["created"])):
            self.admit(job)

    def admit(self, job: Hash) -> None:
        """Queues a job, unless something holds it back or ends it."""
        now = self._keys.now()
        if "publishing" in job:
            self.succeed(job)
            return
        obstacle = self.failed_dependency(job)
        pending = [job_id for job_id in listed(job, "after") + listed(job, "references") if job_id in self.unfinished]
        if any("awaits_since" in self.unfinished[job_id] for job_id in pending):
            job.setdefault("awaits_since", str(now))
        elif job.get("reason") == "dependency":
            self.restart_deadline(job)
        if obstacle:
            job_id, how = obstacle
            self.fail(job, Failure.of(Category.DEPENDENCY_FAILED, f"It comes after job {job_id}, which {how}"))
        elif "reason" in job and "awaits_since" not in job and now >= float(job["deadline"]):
            self.fail(job, Failure.of(Category.EXPIRED, f"The deadline passed ({job['wait_detail']})"))
        elif pending:
            self._wait(job, "dependency", f"waiting for job {pending[0]}")
        elif now < float(job["not_before"]):
            self._wait(job, "delay", "delayed", job["not_before"])
        elif self._lacks_approval(job, "start"):
            self._await_approval(job, "start")
        elif self._is_locked_out(job):
            self._wait(job, "lock", f"another job has the lock {job['lock']}")
        elif not self.open_backends(job):
            self._wait(job, "backend_closed", f"{job['chain']}: paused")
        else:
            self.move(job, "queued", "queued")

    def restart_deadline(self, job: Hash) -> None:
        """Gives the job back the time for which an approval held it up, if one did."""
        if "awaits_since" in job:
            job["deadline"] = str(float(job["deadline"]) + self._keys.now() - float(job.pop("awaits_since")))

    def open_backends(self, job: Hash) -> list[str]:
        """Those of the job's chain that are not paused."""
        backends = backends_of(listed(job, "chain"), self._pools)
        return [name for name in backends if "paused" not in self._keys.hashes[f"backend:{name}"]]

    def failed_dependency(self, job: Hash) -> tuple[str, str] | None:
        """The job because of which this one cannot run, and how that ended."""
        states = {job_id: self._keys.jobs.get(job_id, {}).get("state", "removed") for job_id in listed(job, "after")}
        failed = [job_id for job_id, state in states.items() if state in ("failed", "cancelled", "removed")]
        if not failed or (job["needs"] == "any" and len(failed) < len(states)):
            return None
        state = states[failed[0]]
        return failed[0], state if state == "failed" else f"was {state}"

    def succeed(self, job: Hash) -> None:
        """Ends a job whose work is done, unless its publication has to wait."""
        if job.get("publishing") == "owed":
            if self._lacks_approval(job, "publish"):
                self._await_approval(job, "publish")
                return
            self._publish(job)
        self._end(job, "succeeded", "")

    def fail(self, job: Hash, failure: Failure, backend: str = "") -> None:
        """Ends a job with an error. `backend` is that of the attempt which gave it, if one did."""
        job["error"] = failure.model_dump_json()
        if failure.category == Category.CANCELLED:
            self._end(job, "cancelled", failure.message)
            return
        job["labels"] += f"\ncategory:{failure.category}"
        self._keys.sets["causes"][failure.category] = 0
        group = f"{failure.category}|{backend}"
        for key in self._keys.period_keys(job, "errors", _HOUR_SECONDS):
            self._keys.add(key, {f"count|{group}": 1})
            self._keys.hashes[key][f"example|{group}"] = f"{job['id']}|{job['error']}"
        self._end(job, "failed", failure.message)

    def revive(self, job: Hash, why: str, chain: str, passed_on: dict[str, Any]) -> None:
        """Starts an ended job again, and those that failed because of it. `passed_on` is as in `retry.lua`."""
        del job["error"], job["ended"]
        job["chain"] = chain
        self.note(job, "retried", why)
        self.begin(job)
        bulk = f"retry:{passed_on.get('bulk')}"
        for dependent in self.dependents(job):
            new_chain = dependent["chain"]
            if passed_on.get("chain_all") or dependent["id"] in self._keys.hashes[f"{bulk}:chosen"]:
                new_chain = passed_on.get("chain", new_chain)
            if dependent.get("reason") == "dependency":
                dependent["chain"] = new_chain
            elif self._can_resume(dependent):
                self._keys.sets[f"{bulk}:resumed"][dependent["id"]] = 0
                self.revive(dependent, f"job {job['id']} was retried", new_chain, passed_on)

    def dependents(self, job: Hash) -> list[Hash]:
        """The jobs that come after this one, refer to it or follow it."""
        others = self._keys.jobs.values()
        return [other for other in others if job["id"] in listed(other, "after") + listed(other, "references")]

    def _can_resume(self, job: Hash) -> bool:
        if job["state"] != "failed":
            return False
        return json.loads(job["error"])["category"] == Category.DEPENDENCY_FAILED and not self.failed_dependency(job)

    def _is_locked_out(self, job: Hash) -> bool:
        if "lock" not in job:
            return False
        holders = [other for other in self.unfinished.values() if other["state"] in ("queued", "running")]
        return any(_lock_of(holder) == _lock_of(job) for holder in holders)

    def _lacks_approval(self, job: Hash, step: str) -> bool:
        return step in listed(job, "approval") and step not in listed(job, "approved")

    def _await_approval(self, job: Hash, step: str) -> None:
        job["awaits"] = step
        job.setdefault("awaits_since", str(self._keys.now()))
        self._wait(job, "approval", f"waiting for an operator's approval to {step}")

    def _publish(self, job: Hash) -> None:
        publication = json.loads(job["publication"])
        publication["commit"] = job["id"].ljust(40, "0")
        if spec_of(job)["publish"] == "pr" and "number" not in publication:
            self._keys.add("forge", {"pulls": 1})
            publication["number"] = int(self._keys.hashes["forge"]["pulls"])
            publication["url"] = f"https://forge.example.com/pulls/{publication['number']}"
        job |= {"publication": json.dumps(publication), "publication_tries": "1"}

    def _wait(self, job: Hash, reason: str, detail: str, until: str = "") -> None:
        if job.get("reason") == reason and job["wait_detail"] == detail:
            return
        self.move(job, "waiting", "waiting", detail)
        job |= {"reason": reason, "wait_detail": detail, "wait_until": until}

    def _end(self, job: Hash, state: str, detail: str) -> None:
        job["ended"] = str(self._keys.now())
        self.move(job, state, state, detail)
        del self.unfinished[job["id"]]


def _lock_of(job: Hash) -> tuple[str | None, str | None]:
    """Each tenant has locks of its own."""
    return spec_of(job).get("tenant"), job.get("lock")
