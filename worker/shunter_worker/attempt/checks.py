"""Running a repository's own commands, set-up and verify, and recording each run on the attempt."""

import os
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shunter.model.attempt import Check, CheckName
from shunter.model.failures import Category, Failure
from shunter.settings.repos import RepoSettings
from shunter.text import strip_escapes
from shunter_worker import environment
from shunter_worker.attempt import homes
from shunter_worker.attempt.confinement import Role
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.attempt.last_words import last_words
from shunter_worker.attempt.launcher import launch
from shunter_worker.attempt.missing_tools import CheckRun
from shunter_worker.process import Bounds, Command, Ending
from shunter_worker.rejection import Rejected
from shunter_worker.sandbox.plan import Mount
from shunter_worker.workspace import AGENT_GIT_ENV, Checkout, Folder

_RECORDED_CHARS = 500  # the log has the rest


@dataclass(frozen=True)
class Tree:
    """A checkout in which a repository's commands can run."""

    repo: RepoSettings
    folder: Folder
    checkout: Checkout
    old_builds: Sequence[str] = ()
    """The code and programs in it that set-up made from other source files than it has now."""


def run_setup(context: AttemptContext, tree: Tree, name: CheckName) -> CheckRun:
    """Runs the set-up command. It raises only if the worker kept the command from ending."""
    repo = tree.repo
    command = _command(tree, repo.setup or (), repo.setup_pass_env)
    # Such a variable may name a file of settings or a key, which only set-up's sandbox should show.
    named_paths = [Path(command.env.get(variable, "")) for variable in repo.setup_pass_env]
    mounts = [Mount.in_place(path) for path in named_paths if path.is_absolute() and os.path.exists(path)]
    return _run(context, tree, name, command, repo.setup_timeout_seconds, "setup", mounts)


def run_verify(context: AttemptContext, tree: Tree, name: CheckName) -> CheckRun:
    """Runs the verify command. It raises only if the worker kept the command from ending."""
    repo = tree.repo
    command = _command(tree, repo.verify or (), repo.verify_pass_env)
    return _run(context, tree, name, command, repo.verify_timeout_seconds, "verify", ())


def record(
    context: AttemptContext,
    name: CheckName,
    argv: Sequence[str] | None,
    output: str,
    started_at: float,
    *,
    passed: bool,
    cached: bool = False,
) -> None:
    """Adds a run to the attempt's record. `started_at` is on the monotonic clock."""
    check = Check(
        name=name,
        command=context.services.redactor.mask_all(shlex.join(argv or ())),
        passed=passed,
        cached=cached,
        seconds=round(time.monotonic() - started_at, 3),
        output=output[-_RECORDED_CHARS:],
    )
    context.checks.append(check)


def summary(argv: Sequence[str] | None, run: CheckRun) -> str:
    """How a command failed, such as "`make test` exited with 2"."""
    command = shlex.join(argv or ())
    if run.exit.ending is Ending.EXITED:
        return f"`{command}` exited with {run.exit.code}"
    return f"`{command}` failed ({run.exit.detail})"


def with_last_words(argv: Sequence[str] | None, run: CheckRun) -> str:
    """The summary and the end of the output, on one line."""
    return f"{summary(argv, run)}: {last_words(run.output)}".rstrip(": ")


def _command(tree: Tree, argv: Sequence[str], pass_env: Sequence[str]) -> Command:
    env = {**AGENT_GIT_ENV, **environment.inherited(os.environ, pass_env), **tree.repo.env}
    command = Command(argv, env, tree.folder.cwd)
    if tree.repo.setup:
        return homes.in_private_home(command, tree.folder)
    return command


def _run(
    context: AttemptContext,
    tree: Tree,
    name: CheckName,
    command: Command,
    seconds: float,
    role: Role,
    mounts: Sequence[Mount],
) -> CheckRun:
    repository = Repository(tree.repo, tree.checkout.commit, None, tree.checkout)
    bounds = Bounds(total_seconds=seconds)
    exit = launch(
        context, command, bounds, role=role, folder=tree.folder, repository=repository, mounts=mounts, log_as=name
    )
    if exit.ending in (Ending.STOPPED, Ending.ABANDONED):
        frozen = Failure.of(Category.WORKER_LOST, f"The worker froze during {name}")
        raise Rejected(context.running.stop_reason() or frozen)
    if exit.ending is Ending.NOT_STARTED and exit.transient:
        message = f"The {name} command did not start: {exit.detail}"
        raise Rejected(Failure.of(Category.WORKSPACE, message, retryable=True))
    # Some tools print colours even into a pipe. One inside a secret has kept that from being masked so far.
    plain = context.services.redactor.mask_all(strip_escapes(context.running.output.tail(name)))
    # Two runs are compared by what they print, so neither may name its own folder.
    output = plain.replace(f"{tree.folder.cwd}/", "./")
    return CheckRun(command.argv[0], exit, output)
