"""The stage that runs the repository's own check, such as its tests, on the agent's work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shunter.model.failures import Category
from shunter.settings.repos import RepoSettings
from shunter.text import preview
from shunter_worker.attempt import baseline, checks
from shunter_worker.attempt.checks import Tree
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.attempt.missing_tools import CheckRun, is_environments_fault
from shunter_worker.attempt.setup import Source, clean_tree
from shunter_worker.rejection import Rejected
from shunter_worker.workspace import WorkspaceError
from shunter_worker.workspace.changes.wording import naming

_OLD_BUILDS = (
    "Verify may have tested old code, as set-up made these from other source files and verify built none again"
)
_BUILD_AGAIN = "Have `verify` build them, or list their sources in `setup_inputs`"


def run_verify(context: AttemptContext) -> None:
    """Rejects the work unless the repository's `verify` command exits with 0."""
    repository = context.repository
    if not repository or not repository.settings.verify:
        return
    if context.job.access == "read-only" and not repository.changes().changed:
        return  # a question about the code can be answered while its tests fail

    with _tree_to_verify(context, repository) as tree:
        built_at = _times_of_old_builds(tree)
        started_at = time.monotonic()
        run = checks.run_verify(context, tree, "verify")
        checks.record(context, "verify", tree.repo.verify, run.output, started_at, passed=run.exit.succeeded)
        if run.exit.succeeded:
            _note_what_it_rewrote(context, repository, tree)
            if _times_of_old_builds(tree) == built_at:  # a verify command that builds knows best what is out of date
                context.warnings += [f"{found}. {_BUILD_AGAIN}" for found in naming(_OLD_BUILDS, built_at)]
            return
    raise _failure(context, repository, run)


@contextmanager
def _tree_to_verify(context: AttemptContext, repository: Repository) -> Iterator[Tree]:
    """Without a set-up, only the agent's own checkout may have the dependencies that verify needs."""
    repo = repository.settings
    if not repo.setup:
        yield Tree(repo, context.folder, repository.checkout)
        return
    source = Source(repo, repository.base_commit, repository.verified_patch, repository.changes().patch)
    with clean_tree(context, source) as tree:
        yield tree


def _times_of_old_builds(tree: Tree) -> dict[str, int]:
    """When each of those that are there was last written."""
    times = {}
    for path in tree.old_builds:
        with suppress(OSError):
            times[path] = (tree.folder.cwd / path).lstat().st_mtime_ns
    return times


def _note_what_it_rewrote(context: AttemptContext, repository: Repository, tree: Tree) -> None:
    """A verify command that formats or generates code has passed other files than the patch holds."""
    if not repository.changes().changed:
        return
    collector = tree.checkout.collector
    try:
        if tree.checkout is repository.checkout:
            rewritten = collector.rewritten_since(repository.changes())
        else:
            rewritten = collector.rewritten_files()
    except WorkspaceError as error:  # the work has passed, and its patch is already taken
        context.warnings.append(f"Whether the verify command changed any file is unknown. {error.message}")
        return
    context.warnings += naming("Left out of the patch, as changes that the verify command made", rewritten)


def _failure(context: AttemptContext, repository: Repository, run: CheckRun) -> Rejected:
    argv = repository.settings.verify
    untouched = baseline.untouched_run(context, repository)
    if is_environments_fault(run, untouched, context.job.prompt, repository.changes().patch):
        return _environments_fault(repository.settings, run)

    message = checks.with_last_words(argv, run)
    feedback = f"The check {checks.summary(argv, run)}. The end of its output:\n{run.output}"
    if untouched.exit.succeeded:
        return Rejected.sending_back(message, feedback)
    fails_too = f"It also fails on {baseline.untouched_name(repository)}"
    return Rejected.sending_back(
        f"{message.rstrip('.')}. {fails_too}",
        f"{feedback.rstrip()}\n\n{fails_too}, before your changes. The end of its output there:\n{untouched.output}",
        hint="Unless the job is to mend that, mend the branch first. With `require_green_base`, no agent is paid.",
    )


def _environments_fault(repo: RepoSettings, run: CheckRun) -> Rejected:
    """It is not retried, which would pay for the same work again. Only a missing tool sends it to another worker."""
    summary = checks.with_last_words(repo.verify, run)
    if run.missing:
        summary = f"{checks.summary(repo.verify, run)}: it lacks {', '.join(sorted(run.missing))}"
    return Rejected.of(
        Category.WORKSPACE,
        f"The verify command cannot work in this worker's environment, with or without the patch. {preview(summary)}",
        hint="Install what it needs in `setup` or on the worker, or correct `verify`. "
        "The attempt has kept its patch, unverified.",
        host_fault="repo" if run.missing else None,
    )
