"""An attempt's dealings with the store: claim, decide, record. `steps` does the work in between."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import structlog

from shunter.errors import StoreUnavailable
from shunter.model.job import Attempt, Job, Result
from shunter.model.verdicts import Verdict
from shunter.store.worker_side.leases import Recorded, new_token
from shunter_worker import policy
from shunter_worker.attempt.output_log import Transcript
from shunter_worker.attempt.running import RunningAttempt, RunningAttempts
from shunter_worker.attempt.services import WorkerServices
from shunter_worker.attempt.steps import AttemptRun

log = structlog.get_logger()
T = TypeVar("T")


@dataclass(frozen=True)
class Report:
    attempt: Attempt
    verdict: Verdict
    recorded: Recorded | None
    """None if the store refused the outcome, or never came back."""


class Executor:
    def __init__(self, toolkit: WorkerServices, worker: str, *, probe_auth: bool) -> None:
        self._toolkit = toolkit
        self._worker = worker
        self._probe_auth = probe_auth
        self.holds = RunningAttempts(toolkit.leases, toolkit.settings.outage_seconds)
        self.draining = threading.Event()
        """No more jobs are claimed."""
        self.giving_up = threading.Event()
        """Outcomes no longer wait for Redis."""

    def run(self, job_id: str, ticket: int, on_claim: Callable[[Job], object] = lambda _: None) -> Report | None:
        """None if there was nothing to run: the message is stale, or the job has to wait."""
        if self.draining.is_set():
            return None  # the sweeper sends the job again
        with structlog.contextvars.bound_contextvars(job_id=job_id):
            if not (hold := self._claim(job_id, ticket)):
                return None
            context = {"attempt": hold.lease.attempt.number, "backend": hold.lease.attempt.backend}
            with self.holds.holding(hold), structlog.contextvars.bound_contextvars(**context):
                log.info("attempt_started")
                on_claim(hold.lease.job)
                attempt, result = AttemptRun(self._toolkit, hold).run()
                verdict = self._decide(hold, attempt)
                report = Report(attempt, verdict, self._record(hold, attempt, verdict, result))
                _log(report)
                return report

    def _claim(self, job_id: str, ticket: int) -> RunningAttempt | None:
        kit, token, asked_at = self._toolkit, new_token(), time.monotonic()
        lease = _until_stored(
            lambda: kit.leases.claim(job_id, ticket, token, self._worker, probe_auth=self._probe_auth), self.draining
        )
        return (
            RunningAttempt(lease, Transcript(kit.redactor, kit.settings.limits.log_bytes), asked_at) if lease else None
        )

    def _decide(self, hold: RunningAttempt, attempt: Attempt) -> Verdict:
        lease = hold.lease
        history = [*lease.earlier, attempt]
        return policy.decide(lease.job, history, lease.route, self._toolkit.settings, hold.now(), random.random())

    def _record(
        self, hold: RunningAttempt, attempt: Attempt, verdict: Verdict, result: Result | None
    ) -> Recorded | None:
        pieces, backend = hold.transcript.close(), self._toolkit.backends.get(attempt.backend)
        leases = self._toolkit.leases
        return _until_stored(
            lambda: leases.record(hold.lease, attempt, verdict, result=result, log=pieces, backend=backend),
            self.giving_up,
        )


def _until_stored(call: Callable[[], T], give_up: threading.Event) -> T | None:
    complained = False
    while True:
        try:
            return call()
        except StoreUnavailable as error:
            if not complained:
                log.error("waiting_for_redis", error=error.message, hint=error.hint)
            complained = True
            if give_up.wait(0.25):
                return None


def _log(report: Report) -> None:
    attempt, recorded = report.attempt, report.recorded
    details: dict[str, object] = {"exit_code": attempt.exit_code}
    if attempt.stderr_tail:
        details["stderr"] = attempt.stderr_tail
    if attempt.error:
        details |= {"category": attempt.error.category, "error": attempt.error.message, "hint": attempt.error.hint}
    if recorded is None:
        log.error("outcome_not_recorded", **details)
    elif attempt.error:
        log.warning("attempt_failed", **details, state=recorded.state, next=report.verdict.detail or None)
    else:
        log.info("attempt_succeeded", **details)
