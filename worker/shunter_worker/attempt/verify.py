"""The stage that runs the repository's own check, such as its tests, on the agent's work."""

import os
import shlex
from collections.abc import Sequence

from shunter.model.failures import Category, Failure
from shunter.text import preview
from shunter_worker import environment
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.launcher import launch
from shunter_worker.process import Bounds, Command, Ending, Exit
from shunter_worker.rejection import Rejected
from shunter_worker.workspace import AGENT_GIT_ENV

_LOG_STREAM = "verify"
_QUOTED_CHARS = 200  # of the output's end, in the failure's message; the next attempt is shown more


def run_verify(context: AttemptContext) -> None:
    """Rejects the work unless the repository's `verify` command exits with 0."""
    repository = context.repository
    if not repository or not repository.settings.verify:
        return
    if context.job.access == "read-only" and not repository.changes().changed:
        return  # a question about the code can be answered while its tests fail

    argv = repository.settings.verify
    env = {**AGENT_GIT_ENV, **environment.inherited(os.environ, repository.settings.verify_pass_env)}
    bounds = Bounds(total_seconds=repository.settings.verify_timeout_seconds)
    exit = launch(context, Command(argv, env, context.folder.cwd), bounds, log_as=_LOG_STREAM)
    if not exit.succeeded:
        raise _rejection(context, argv, exit)


def _rejection(context: AttemptContext, argv: Sequence[str], exit: Exit) -> Rejected:
    if exit.ending in (Ending.STOPPED, Ending.ABANDONED):
        frozen = Failure.of(Category.WORKER_LOST, "The worker froze during verify")
        return Rejected(context.running.stop_reason() or frozen)

    if exit.ending is Ending.NOT_STARTED and (exit.transient or not _is_in_checkout(argv[0])):
        # The fault is the host's, so paying for another patch would not help.
        message = f"The verify command did not start: {exit.detail}"
        hint = "Install it on the worker."
        return Rejected(Failure.of(Category.WORKSPACE, message, hint=hint, retryable=exit.transient))

    if exit.ending is Ending.EXITED:
        summary = f"`{shlex.join(argv)}` exited with {exit.code}"
    else:
        summary = f"`{shlex.join(argv)}` failed ({exit.detail})"
    output = context.running.output.tail(_LOG_STREAM)
    message = f"{summary}: {preview(output[-_QUOTED_CHARS:])}".rstrip(": ")
    feedback = f"The check {summary}. The end of its output:\n{output}"
    return Rejected.of(Category.VERIFY_FAILED, message, feedback)


def _is_in_checkout(program: str) -> bool:
    """A relative path, such as ./check.sh, names a file that the agent may have removed or broken."""
    return os.sep in program and not os.path.isabs(program)
