"""An attempt whose steps a test writes itself, through the worker's buffer and the store's scripts."""

from datetime import UTC, datetime
from pathlib import Path

from shunter.model.failures import Category, Failure
from shunter.model.job import Result
from shunter.model.verdicts import Verdict
from shunter.store.worker_side.leases import Leases
from shunter_worker.attempt.step_log import StepLog
from shunter_worker.backends.steps import Step
from shunter_worker.redaction import Redactor

_LOG_BYTES = 16 * 2**20


class Story:
    def __init__(self, night, job_id):
        self.id = job_id
        self._lease = night.claim(job_id)
        self._leases = Leases(night.store.database, lease_seconds=3600, log_bytes=_LOG_BYTES)
        self._steps = StepLog(Redactor([]), _LOG_BYTES, lambda: datetime.now(UTC))
        self._calls = 0

    def add(self, *arguments, **fields):
        self._steps.add(Step(*arguments, **fields), Path("/work"))
        return self

    def calls(self, count, output="one\ntwo\nthree\nfour\nall passed"):
        """Runs `check 1`, `check 2` and so on, and ships them."""
        for _ in range(count):
            self._calls += 1
            call = {"tool": "Bash", "call_id": f"call-{self._calls}"}
            self.add("ran", f"check {self._calls}", phase="started", **call)
            self.add("ran", f"check {self._calls}", phase="ended", output=output, **call)
        return self.ship()

    def ship(self):
        steps, last = self._steps.unsent()
        self._leases.append_log(self._lease, [], steps)
        self._steps.mark_sent(last)
        return self

    def end(self, category=None, *, usage=None, patch=None):
        """Ends the job, and without a `category` it succeeds."""
        failure = category and Failure.of(Category(category), "It went wrong")
        ending = {"error": failure, "ended_at": datetime.now(UTC), "usage": usage}
        attempt = self._lease.attempt.model_copy(update=ending)
        if failure:
            self._leases.record(self._lease, attempt, Verdict("fail", error=failure))
        else:
            result = Result(text="Done.", backend=attempt.backend, patch=patch)
            self._leases.record(self._lease, attempt, Verdict("succeed"), result=result)
        return self


def large_patch(size_bytes=5_000_000):
    """New files of 50 kB each."""
    lines = "".join(f"+value_{number:04} = {'x' * 85}\n" for number in range(500))
    names = [f"src/module_{number}.py" for number in range(size_bytes // len(lines) + 1)]
    header = "diff --git a/{0} b/{0}\nnew file mode 100644\n--- /dev/null\n+++ b/{0}\n@@ -0,0 +1,500 @@\n"
    return "".join(header.format(name) + lines for name in names)
