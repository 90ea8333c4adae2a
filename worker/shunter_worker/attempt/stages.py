"""The work of one attempt: prepare, run, read, check. Whatever goes wrong comes out as a classified failure."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import structlog

from shunter.errors import StoreUnavailable, unknown_name
from shunter.model.failures import Category, Failure
from shunter.model.job import ACCESS_LEVELS, Attempt, Job, Result
from shunter.settings.sections import BackendSettings
from shunter.store.connection import retry_while_unavailable
from shunter.text import preview
from shunter_worker import policy
from shunter_worker.attempt import prompt
from shunter_worker.attempt.repo import RepoWork
from shunter_worker.attempt.running import RunningAttempt
from shunter_worker.attempt.services import WorkerServices
from shunter_worker.backends import adapter_for
from shunter_worker.backends.base import AgentOutcome, AgentRequest, Reader
from shunter_worker.kinds import Answer, Rejected, kind_for
from shunter_worker.process import Bounds, Ending, Exit, Stream
from shunter_worker.workspace import AGENT_GIT_ENV, Folder, WorkspaceError

log = structlog.get_logger()


class AttemptRun:
    def __init__(self, toolkit: WorkerServices, hold: RunningAttempt) -> None:
        self._kit = toolkit
        self._hold = hold
        self._job = hold.lease.job
        self._name = hold.lease.attempt.backend
        self._kind = kind_for(self._job.kind)
        self._facts: dict[str, Any] = {}  # the attempt's fields, as they become known

    def run(self) -> tuple[Attempt, Result | None]:
        try:
            result = self._work()
        except Exception as error:
            result = None
            self._note_failure(error)
        self._facts |= {"ended_at": self._hold.now(), "stderr_tail": self._hold.transcript.tail("stderr")}
        return self._hold.lease.attempt.model_copy(update=self._facts), result

    def _work(self) -> Result:
        backend = self._allowed_backend()
        sources = self._sources()
        with self._kit.workspaces.folder() as folder:
            repo = RepoWork(self._kit, self._hold, folder, sources) if self._job.repo else None
            try:
                reading = self._run_agent(self._request(backend, folder, sources, repo))
                answer = self._kind.check(self._job, reading, backend.type)
                return self._result(answer, reading, repo.accept() if repo else {})
            except Rejected:
                with suppress(WorkspaceError):  # the failure matters more than its leftovers
                    self._facts["patch"] = (repo and self._kit.redactor.mask_known(repo.changes.patch)) or None
                raise

    def _allowed_backend(self) -> BackendSettings:
        settings = self._kit.settings
        if ACCESS_LEVELS.index(self._job.access) > ACCESS_LEVELS.index(settings.max_access):
            message = f"The job needs {self._job.access} access, and this worker's max_access is {settings.max_access}"
            hint = "Lower the job's access, or use a queue whose workers set a higher max_access."
            raise Rejected(Failure.of(Category.CONFIG, message, hint=hint))
        if self._name not in self._kit.backends:
            message = unknown_name("backend", self._name, self._kit.backends).message
            raise Rejected(
                Failure.of(Category.CONFIG, message, hint="Give all of a queue's workers the same backends.")
            )
        return self._kit.backends[self._name]

    def _sources(self) -> dict[str, Job]:
        """The jobs that this one comes after or refers to."""
        if not (ids := self._job.upstream_ids):
            return {}
        jobs = retry_while_unavailable(lambda: self._kit.store.jobs.get_many(ids), self._kit.settings.lease_seconds)
        return {job.id: job for job in jobs}

    def _request(
        self, backend: BackendSettings, folder: Folder, sources: Mapping[str, Job], repo: RepoWork | None
    ) -> AgentRequest:
        job, settings, lease = self._job, self._kit.settings, self._hold.lease
        agent = settings.agents.get(job.agent or "")
        identity = {"JOB_ID": job.id, "JOB_ATTEMPT": str(lease.attempt.number), "JOB_BACKEND": self._name}
        tokens, dollars = policy.spent(lease.earlier)
        return AgentRequest(
            name=self._name,
            backend=backend,
            prompt=prompt.compose(
                job, self._kind.prompt(job), agent.instructions if agent else "", sources, lease.earlier
            ),
            env={**(AGENT_GIT_ENV if repo else {}), **self._kit.environments[self._name], **identity},
            cwd=folder.cwd,
            scratch=folder.scratch,
            access=job.access,
            model=job.models.get(self._name, backend.model),
            schema=self._kind.schema(job),
            search=self._kind.searches,
            allow_hooks=bool(repo and repo.settings.allow_hooks),
            max_tokens=job.max_tokens and job.max_tokens - tokens,
            max_cost_usd=job.max_cost_usd and job.max_cost_usd - dollars,
            silence_seconds=settings.timeouts.silence_seconds,
            answer_bytes=settings.limits.answer_bytes,
            rules=settings.rules,
        )

    def _run_agent(self, request: AgentRequest) -> AgentOutcome:
        self._hold.await_confirmation(self._kit.settings.lease_seconds / 2)
        if stop := self._hold.stopped():
            raise Rejected(stop)
        adapter, timeouts = adapter_for(request.backend.type), self._kit.settings.timeouts
        bounds = Bounds(
            total_seconds=self._job.timeout_seconds or timeouts.total_seconds,
            silence_seconds=timeouts.silence_seconds,
            exit_seconds=timeouts.exit_seconds,
            output_bytes=self._kit.settings.limits.output_bytes,
        )
        command, reader = adapter.command(request), adapter.reader(request)
        exit = self._kit.supervisor.run(command, bounds, _AgentWatcher(self._hold, reader))
        reading = reader.finish(exit)
        self._facts |= {"exit_code": exit.code, "usage": reading.usage, "session_id": reading.session_id}
        if reading.failure is None and (exit.ending not in (Ending.STOPPED, Ending.ABANDONED) or reader.answered):
            return reading
        raise Rejected(
            self._our_fault(exit) or reading.failure or Failure.of(Category.CRASHED, "The agent was stopped")
        )

    def _our_fault(self, exit: Exit) -> Failure | None:
        """Why the run ended, where that says nothing about the backend."""
        if exit.ending is Ending.ABANDONED:
            return Failure.of(Category.WORKER_LOST, f"The agent was killed: {exit.detail or 'its worker froze'}")
        if exit.ending is Ending.NOT_STARTED and exit.transient:
            return Failure.of(Category.WORKSPACE, exit.detail, retryable=True)
        return self._hold.stopped() if exit.ending is Ending.STOPPED else None

    def _result(self, answer: Answer, reading: AgentOutcome, changes: Mapping[str, Any]) -> Result:
        redactor = self._kit.redactor
        raw = {"text": answer.text, "data": answer.data, "patch": changes.get("patch")}
        clean = redactor.mask_known_in_json(raw)
        warnings = [*reading.warnings, *answer.warnings]
        if clean != raw:
            warnings.append("One of the worker's secrets was masked in the answer or the patch")
        this_attempt = self._hold.lease.attempt.model_copy(update=self._facts)
        if overspent := policy.over_budget(self._job, [*self._hold.lease.earlier, this_attempt]):
            warnings.append(overspent)
        return Result(
            **{**changes, **clean},
            backend=self._name,
            sources=reading.sources,
            session_id=reading.session_id,
            warnings=tuple(map(redactor.mask_all, warnings)),
        )

    def _note_failure(self, error: Exception) -> None:
        failure, redact = self._classified(error), self._kit.redactor.mask_all
        self._facts["error"] = failure.model_copy(update={"message": redact(_encodable(failure.message))})
        self._facts["stdout_tail"] = self._hold.transcript.tail("stdout")
        if isinstance(error, Rejected) and error.feedback:
            self._facts["feedback"] = redact(_encodable(error.feedback))

    def _classified(self, error: Exception) -> Failure:
        if isinstance(error, Rejected):
            return error.failure
        if isinstance(error, WorkspaceError):
            return self._hold.stopped() or error.failure
        if isinstance(error, StoreUnavailable):
            return Failure.of(Category.INTERRUPTED, error.message, hint=error.hint)
        if isinstance(error, OSError):
            return Failure.of(Category.WORKSPACE, f"The worker cannot use its disk: {error}", retryable=True)
        log.error("attempt_crashed", exc_info=error)
        message = f"Shunter itself failed: {type(error).__name__}: {preview(str(error))}"
        return Failure.of(Category.UNKNOWN, message, hint="The worker's log has the traceback. Please report it.")


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


class _AgentWatcher:
    def __init__(self, hold: RunningAttempt, reader: Reader) -> None:
        self._hold = hold
        self._reader = reader

    def feed(self, stream: Stream, data: bytes) -> None:
        self._reader.feed(stream, data)
        self._hold.transcript.feed(stream, data)

    def poll(self) -> Literal["running", "answered", "stop"]:
        if self._hold.stopped():
            return "stop"
        if self._reader.answered:
            return "answered"
        return "stop" if self._reader.should_abort else "running"
