"""The stage that runs the repository's own check, such as its tests, on the agent's work."""

import os
import shlex
from pathlib import Path

from shunter.model.failures import Category, Failure
from shunter.settings.sections import RepoSettings
from shunter.text import preview
from shunter_worker import environment
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.attempt.launcher import launch
from shunter_worker.attempt.missing_tools import CheckRun, is_environments_fault
from shunter_worker.process import Bounds, Command, Ending
from shunter_worker.rejection import Rejected
from shunter_worker.workspace import AGENT_GIT_ENV

_LOG_STREAM = "verify"
_UNTOUCHED_LOG_STREAM = "verify-base"
_QUOTED_CHARS = 200  # of the output's end, in the failure's message; the next attempt is shown more


def run_verify(context: AttemptContext) -> None:
    """Rejects the work unless the repository's `verify` command exits with 0."""
    repository = context.repository
    if not repository or not repository.settings.verify:
        return
    if context.job.access == "read-only" and not repository.changes().changed:
        return  # a question about the code can be answered while its tests fail

    run = verify_in(context, repository.settings, context.folder.cwd, _LOG_STREAM)
    if run.exit.succeeded:
        return
    if run.could_not_run:
        untouched = verify_untouched(context, repository)
        if is_environments_fault(run, untouched, context.job.prompt, repository.changes().patch):
            raise _environments_fault(repository.settings, run)

    summary = _summary(repository.settings, run)
    message = f"{summary}: {preview(run.output[-_QUOTED_CHARS:])}".rstrip(": ")
    feedback = f"The check {summary}. The end of its output:\n{run.output}"
    raise Rejected.of(Category.VERIFY_FAILED, message, feedback)


def verify_untouched(context: AttemptContext, repository: Repository) -> CheckRun:
    """Runs verify in a new checkout of what the agent was given."""
    workspaces = context.services.workspaces
    with workspaces.folder() as folder:
        should_stop = context.running.should_stop
        workspaces.checkout(folder, repository.settings, repository.base_commit, repository.start_patch, should_stop)
        return verify_in(context, repository.settings, folder.cwd, _UNTOUCHED_LOG_STREAM)


def verify_in(context: AttemptContext, repo: RepoSettings, cwd: Path, log_stream: str) -> CheckRun:
    """Runs the repository's verify command in a folder. It raises only if the worker kept the command from ending."""
    argv = repo.verify or ()
    env = {**AGENT_GIT_ENV, **environment.inherited(os.environ, repo.verify_pass_env)}
    bounds = Bounds(total_seconds=repo.verify_timeout_seconds)
    exit = launch(context, Command(argv, env, cwd), bounds, log_as=log_stream)
    if exit.ending in (Ending.STOPPED, Ending.ABANDONED):
        frozen = Failure.of(Category.WORKER_LOST, "The worker froze during verify")
        raise Rejected(context.running.stop_reason() or frozen)
    if exit.ending is Ending.NOT_STARTED and exit.transient:
        message = f"The verify command did not start: {exit.detail}"
        raise Rejected(Failure.of(Category.WORKSPACE, message, retryable=True))
    # Two runs are compared by what they print, so neither may name its own folder.
    output = context.running.output.tail(log_stream).replace(f"{cwd}/", "./")
    return CheckRun(argv[0], exit, output)


def _environments_fault(repo: RepoSettings, run: CheckRun) -> Rejected:
    """It is not retried, which would pay for the same work again. Only a missing tool sends it to another worker."""
    cause = preview(run.output[-_QUOTED_CHARS:])
    if run.missing:
        cause = f"it lacks {', '.join(sorted(run.missing))}"
    summary = f"{_summary(repo, run)}: {cause}".rstrip(": ")
    return Rejected.of(
        Category.WORKSPACE,
        f"The verify command cannot work in this worker's environment, with or without the patch. {preview(summary)}",
        hint="Install what it needs on the worker, or correct `verify`. The attempt has kept its patch, unverified.",
        host_fault="repo" if run.missing else None,
    )


def _summary(repo: RepoSettings, run: CheckRun) -> str:
    command = shlex.join(repo.verify or ())
    if run.exit.ending is Ending.EXITED:
        return f"`{command}` exited with {run.exit.code}"
    return f"`{command}` failed ({run.exit.detail})"
