"""An attempt's work on a repository: a clean checkout before the agent, and checks on what it changed after."""

import os
import shlex
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from shunter.errors import unknown_name
from shunter.model.failures import Category, Failure
from shunter.model.job import Job
from shunter.store.connection import retry_while_unavailable
from shunter.text import preview
from shunter_worker import environment
from shunter_worker.attempt import prompt
from shunter_worker.attempt.running import RunningAttempt
from shunter_worker.attempt.services import WorkerServices
from shunter_worker.kinds import Rejected
from shunter_worker.process import Bounds, Command, Ending, Stream
from shunter_worker.workspace import AGENT_GIT_ENV, Changes, Folder


class RepoWork:
    """Making one fills `folder.cwd` with the checkout."""

    def __init__(
        self, toolkit: WorkerServices, hold: RunningAttempt, folder: Folder, sources: Mapping[str, Job]
    ) -> None:
        self._kit = toolkit
        self._hold = hold
        self._folder = folder
        self._job = job = hold.lease.job
        if job.repo not in toolkit.settings.repos:
            message = unknown_name("repo", job.repo or "", toolkit.settings.repos).message
            raise Rejected(
                Failure.of(Category.WORKSPACE, message, hint="Give all of a queue's workers the same repos.")
            )
        self.settings = toolkit.settings.repos[job.repo]
        before = prompt.predecessor(job, sources)
        start = before.result if before else None
        inherited = start.base_commit if start else None
        self._commit = job.base_commit or self._pinned(inherited or self._resolve(sources))
        self._checkout = toolkit.workspaces.checkout(
            folder, self.settings, self._commit, (start.patch or None) if start else None, self._should_stop
        )

    @cached_property
    def changes(self) -> Changes:
        """Taken before verify runs, so that its caches and build output are not in the patch."""
        return self._checkout.changes()

    def accept(self) -> dict[str, Any]:
        """The result's fields, if the agent's work passes. Raises `Rejected` otherwise."""
        if self._job.require_changes and not self.changes.changed:
            hint = "Read the attempt's log for denied tools or a broken sandbox, and run `shunter doctor`."
            raise Rejected(
                Failure.of(
                    Category.VERIFY_FAILED, "The agent changed nothing, and the job requires changes", hint=hint
                ),
                "No file was changed. Make the change in the files of the checkout; describing it is not enough.",
            )
        if self.settings.verify and (self.changes.changed or self._job.access != "read-only"):
            self._verify(self.settings.verify)
        return {"patch": self.changes.patch, "base_commit": self._commit, "changed_files": self.changes.files}

    def _resolve(self, sources: Mapping[str, Job]) -> str:
        """A job that is shown several patches stands on the commit that they were made for."""
        for source in (sources[id] for id in self._job.after if id in sources):
            if (
                (source.repo, source.ref) == (self._job.repo, self._job.ref)
                and source.result
                and source.result.base_commit
            ):
                return source.result.base_commit
        return self._kit.workspaces.resolve(self.settings, self._job.ref or self.settings.ref, self._should_stop)

    def _pinned(self, commit: str) -> str:
        return retry_while_unavailable(
            lambda: self._kit.leases.pin(self._hold.lease, commit), self._kit.settings.lease_seconds
        )

    def _should_stop(self) -> bool:
        return self._hold.stopped() is not None

    def _verify(self, argv: tuple[str, ...]) -> None:
        env = {**AGENT_GIT_ENV, **environment.inherited(os.environ, self.settings.verify_pass_env)}
        bounds = Bounds(self.settings.verify_timeout_seconds, output_bytes=self._kit.settings.limits.output_bytes)
        exit = self._kit.supervisor.run(Command(argv, env, self._folder.cwd), bounds, _VerifyWatcher(self._hold))
        if exit.ending is Ending.EXITED and exit.code == 0:
            return
        if exit.ending in (Ending.STOPPED, Ending.ABANDONED):
            raise Rejected(self._hold.stopped() or Failure.of(Category.WORKER_LOST, "The worker froze during verify"))
        if exit.ending is Ending.NOT_STARTED and (exit.transient or os.sep not in argv[0] or os.path.isabs(argv[0])):
            # The program is the host's, not the checkout's, so paying for another patch would not help.
            message, hint = f"The verify command did not start: {exit.detail}", "Install it on the worker."
            raise Rejected(Failure.of(Category.WORKSPACE, message, hint=hint, retryable=exit.transient))
        how = f"exited with {exit.code}" if exit.ending is Ending.EXITED else f"failed ({exit.detail})"
        summary, output = f"`{shlex.join(argv)}` {how}", self._hold.transcript.tail("verify")
        failure = Failure.of(Category.VERIFY_FAILED, f"{summary}: {preview(output[-200:])}".rstrip(": "))
        raise Rejected(failure, f"The check {summary}. The end of its output:\n{output}")


class _VerifyWatcher:
    def __init__(self, hold: RunningAttempt) -> None:
        self._hold = hold

    def feed(self, stream: Stream, data: bytes) -> None:
        self._hold.transcript.feed("verify", data)

    def poll(self) -> Literal["running", "stop"]:
        return "stop" if self._hold.stopped() else "running"
