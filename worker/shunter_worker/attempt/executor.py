"""An attempt's dealings with the store: claim, decide, record. `stages` does the work in between."""

import math
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import structlog
from structlog.contextvars import bound_contextvars

from shunter.errors import StoreUnavailable
from shunter.model.attempt import Attempt
from shunter.model.failures import Category, HostFault
from shunter.model.job import Job, Result
from shunter.model.verdicts import Verdict
from shunter.store.connection import retry_while_unavailable
from shunter.store.worker_side.leases import Lease, PutBack, Recorded, new_token
from shunter.text import preview
from shunter_worker import policy
from shunter_worker.attempt import host_faults
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.output_log import OutputLog
from shunter_worker.attempt.running import RunningAttempt, RunningAttempts
from shunter_worker.attempt.services import WorkerServices
from shunter_worker.attempt.stages import run_stages
from shunter_worker.checkpoints import rules

log = structlog.get_logger()
_T = TypeVar("_T")

_PUT_BACK_SECONDS = 1  # a slot that had to put its job back rests this long, since its next message is the same job's
_MAY_DIFFER_BY_HOST = (Category.CONFIG, Category.WORKSPACE)
_WORKERS_NAMED = 10


@dataclass(frozen=True)
class Report:
    """How an attempt went, for the Celery task that asked for it."""

    attempt: Attempt
    """Its finished record."""
    verdict: Verdict
    """What the policy says should follow."""
    recorded: Recorded | None
    """Where that left the job. None if the store refused the outcome, or never came back."""


class Executor:
    """Runs a worker's attempts, each in the thread that calls `run`.

    With `probe_auth`, a backend that is closed for want of a login is tried at once: the user may have just logged in.
    """

    def __init__(self, services: WorkerServices, worker_name: str, *, probe_auth: bool) -> None:
        self._services = services
        self._worker_name = worker_name
        self._probe_auth = probe_auth
        self.running = RunningAttempts(services.leases, services.settings.outage_seconds)
        """The attempts that are claimed and not yet recorded."""
        self.draining = threading.Event()
        """Once this is set, no more jobs are claimed."""
        self.giving_up = threading.Event()
        """Once this is set, outcomes no longer wait for Redis."""

    def run(self, job_id: str, ticket: int, on_claim: Callable[[Job], object] = lambda _: None) -> Report | None:
        """Makes one attempt at the job. None if the message is stale, or the job must wait."""
        if self.draining.is_set():
            return None  # the sweeper sends the job again
        with bound_contextvars(job_id=job_id):
            running = self._claim(job_id, ticket)
            if running is None:
                return None
            claimed = running.lease.attempt
            with self.running.renewing(running), bound_contextvars(attempt=claimed.number, backend=claimed.backend):
                log.info("attempt_started")
                on_claim(running.lease.job)
                attempt, result = run_stages(AttemptContext(self._services, running))
                attempt, verdict = self._judge(running, attempt)
                recorded = self._record(running, attempt, verdict, result)
                report = Report(attempt, verdict, recorded)
                _log_outcome(report)
                return report

    def _claim(self, job_id: str, ticket: int) -> RunningAttempt | None:
        services = self._services
        token = new_token()  # the same for every try, so that a claim whose reply was lost is recognised
        claim = partial(services.leases.claim, job_id, ticket, token, self._worker_name, probe_auth=self._probe_auth)
        asked_at = time.monotonic()
        try:
            with self.running.claiming(job_id, token):
                lease = _until_stored(claim, give_up=self.draining)
        except PutBack:
            self.draining.wait(_PUT_BACK_SECONDS)
            return None
        if lease is None:
            return None
        output = OutputLog(services.redactor, services.settings.limits.log_bytes)
        return RunningAttempt(lease, output, asked_at)

    def _judge(self, running: RunningAttempt, attempt: Attempt) -> tuple[Attempt, Verdict]:
        """The attempt, with its failure put down to the host or to the job, and what follows from it."""
        lease = running.lease
        fault = None
        if attempt.error:
            installed = host_faults.is_installed(self._services, attempt.backend)
            fault = host_faults.host_fault_of(attempt, installed=installed)
        # A host that was already known to be sick says nothing about the job.
        own_fault = bool(fault) and not lease.tries_sick_host and host_faults.follows_the_job(attempt, lease.earlier)
        attempt = self._ask_the_fleet(lease, attempt, None if own_fault else fault)
        history = [*lease.earlier, attempt]
        settings = self._services.settings
        verdict = policy.decide(
            lease.job,
            history,
            lease.route,
            settings,
            running.now(),
            random.random(),
            may_close=not own_fault,
            session_is_spent=_leaves_session_spent(running, attempt),
        )
        return attempt, verdict

    def _ask_the_fleet(self, lease: Lease, attempt: Attempt, fault: HostFault | None) -> Attempt:
        """Excuses a host's fault if another worker can serve the job. If none can, says what is missing where."""
        failure = attempt.error
        if failure is None or not (fault or failure.host_fault or failure.category in _MAY_DIFFER_BY_HOST):
            return attempt
        services = self._services
        blame = None
        if fault:
            blame = host_faults.blame_for(lease, attempt, failure, fault, services.settings)
        prospects = _until_stored(lambda: services.leases.blame_host(lease, blame), give_up=self.giving_up)
        if prospects is None:
            return attempt

        message = failure.message
        if not prospects.other_worker and len(prospects.lacks) > 1:
            named = list(prospects.lacks.items())[:_WORKERS_NAMED]
            lacks = "; ".join(f"{worker}: {preview(lack)}" for worker, lack in named)
            message += f". No worker can serve it ({lacks})"
        judged = {"message": message, "host_fault": fault, "excused": bool(fault) and prospects.other_worker}
        return attempt.model_copy(update={"error": failure.model_copy(update=judged)})

    def _record(
        self, running: RunningAttempt, attempt: Attempt, verdict: Verdict, result: Result | None
    ) -> Recorded | None:
        leases = self._services.leases
        backend = self._services.backends.get(attempt.backend)
        last_output = running.output.close()
        last_steps = None
        if running.steps:
            last_steps, _ = running.steps.unsent()
        return _until_stored(
            lambda: leases.record(
                running.lease, attempt, verdict, result=result, log=last_output, steps=last_steps, backend=backend
            ),
            give_up=self.giving_up,
        )


def _leaves_session_spent(running: RunningAttempt, attempt: Attempt) -> bool:
    """Whether the attempt went on with a session that the next one will not."""
    if running.resumed is None:
        return False
    attempts = [*running.lease.job.attempts[:-1], attempt]
    return rules.why_session_is_spent(running.resumed, attempts) is not None


def _until_stored(call: Callable[[], _T], give_up: threading.Event) -> _T | None:
    """Waits out an outage of any length. None if the worker gives up first."""
    try:
        return retry_while_unavailable(call, math.inf, give_up=give_up, on_outage=_log_outage)
    except StoreUnavailable:
        return None


def _log_outage(error: StoreUnavailable) -> None:
    log.error("waiting_for_redis", error=error.message, hint=error.hint)


def _log_outcome(report: Report) -> None:
    attempt = report.attempt
    details: dict[str, object] = {"exit_code": attempt.exit_code}
    if attempt.stderr_tail:
        details["stderr"] = attempt.stderr_tail
    if attempt.error:
        details.update(category=attempt.error.category, error=attempt.error.message, hint=attempt.error.hint)

    if report.recorded is None:
        log.error("outcome_not_recorded", **details)
    elif attempt.error:
        log.warning("attempt_failed", **details, state=report.recorded.state, next=report.verdict.detail or None)
    else:
        log.info("attempt_succeeded", **details)
