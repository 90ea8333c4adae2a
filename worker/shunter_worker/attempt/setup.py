"""Checkouts that have the repository's set-up: the agent's, and the clean ones for verify.

Set-up runs in a checkout of its own. What it made is saved for the host, and every other checkout gets a copy.
"""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from shunter.model.attempt import CheckName
from shunter.model.failures import Category, Failure
from shunter.settings.repos import RepoSettings
from shunter_worker.attempt import checks
from shunter_worker.attempt.checks import Tree
from shunter_worker.attempt.confinement import is_sandboxed
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.missing_tools import CheckRun
from shunter_worker.process import Ending
from shunter_worker.redaction import setup_secrets
from shunter_worker.rejection import Rejected
from shunter_worker.sandbox.plan import WORKSPACE
from shunter_worker.workspace import Checkout, Folder, WorkspaceError
from shunter_worker.workspace.changes.wording import listed, naming
from shunter_worker.workspace.errors import is_transient
from shunter_worker.workspace.host_cache import Entry, cache_key
from shunter_worker.workspace.selection import differing
from shunter_worker.workspace.setups import Manifest, files, manifest, rewriting
from shunter_worker.workspace.setups.built import SOURCES, outdated_by
from shunter_worker.workspace.sources import location

_LAYOUT = 3  # raise it when the saved form changes, so that two releases on one host keep apart
_NODE_NETWORK_ERROR = re.compile(r"\b(ECONNRESET|ECONNREFUSED|ETIMEDOUT|EAI_AGAIN|E429|E50[234])\b")
_PROJECT_COPY = (
    "Set-up installs a copy of the repository's own code, so it runs again for every commit and patch, and the agent's "
    "own test runs may miss its edits. Make the install editable"
)
_OUTDATED_COPIES = "Set-up ran again for verify, and the agent's own test runs may have used set-up's old copies of"
_UNTOUCHED_INSTEAD = "Set-up failed on the work that this job started from, so the agent had the untouched commit's"


@dataclass(frozen=True)
class Source:
    """What a checkout is made of."""

    repo: RepoSettings
    commit: str
    start_patch: str | None = None
    """An earlier job's patch."""
    agents_patch: str | None = None
    """This attempt's patch, which includes that one. None for a checkout without the agent's work."""

    @property
    def patch(self) -> str | None:
        """What is applied to the commit."""
        if self.agents_patch is None:
            return self.start_patch
        return self.agents_patch


@dataclass(frozen=True)
class _Saved:
    """A set-up in the host's cache."""

    source: Source
    """What it ran on."""
    entry: Entry
    manifest: Manifest
    cached: bool
    """False if this attempt had to run it."""


class _FailedOnStartPatch(Rejected):
    """Set-up ran on earlier jobs' work, and failed in a way that will not pass by itself."""


def check_out_for_agent(context: AttemptContext, source: Source, *, is_verified: bool) -> Checkout:
    """Fills the attempt's own folder. Nothing that set-up made there will be in the patch.

    Unless the start patch `is_verified`, it may break set-up. The agent is there to mend that, so it still starts.
    """
    if not source.repo.setup:
        return _check_out(context, context.folder, source)
    context.cleanup.callback(context.services.setups.remove_later, context.folder)
    started_at = time.monotonic()
    try:
        wanted = _setup_for(context, source, "setup")
    except _FailedOnStartPatch:
        if is_verified:
            raise
        context.warnings.append(_UNTOUCHED_INSTEAD)
        wanted = _setup_for(context, Source(source.repo, source.commit), "setup")
    with _copy_of_setup(context, wanted, "setup") as (saved, copy):
        checkout_started_at = time.monotonic()
        checkout = _check_out(context, context.folder, source)
        started_at += time.monotonic() - checkout_started_at  # a job without set-up needs that too
        manifest.put_in(copy, saved.manifest, context.folder)
    checkout.collector.disown_present_files()
    _record(context, "setup", saved, started_at)
    return checkout


@contextmanager
def clean_tree(context: AttemptContext, source: Source) -> Iterator[Tree]:
    """A new checkout with its set-up, in which no agent has been."""
    with context.services.workspaces.folder() as folder:
        if not source.repo.setup:
            yield Tree(source.repo, folder, _check_out(context, folder, source))
            return
        started_at = time.monotonic()
        wanted = _setup_for(context, source, "setup-verify")
        with _copy_of_setup(context, wanted, "setup-verify") as (saved, copy):
            if not saved.cached or saved.source.agents_patch:  # otherwise it is the one that the agent had
                _record(context, "setup-verify", saved, started_at)
            checkout = _check_out(context, folder, source)
            manifest.put_in(copy, saved.manifest, folder)
        if saved.manifest.executables:  # or they would pass for changes that verify made
            checkout.collector.disown_present_files()
        try:
            yield Tree(source.repo, folder, checkout, _built_from_other_code(context, source, saved.manifest))
        finally:
            context.services.setups.remove_later(folder)


def _check_out(context: AttemptContext, folder: Folder, source: Source) -> Checkout:
    should_stop = context.running.should_stop
    return context.services.workspaces.checkout(folder, source.repo, source.commit, source.patch, should_stop)


def _record(context: AttemptContext, name: CheckName, saved: _Saved, started_at: float) -> None:
    argv = saved.source.repo.setup
    checks.record(context, name, argv, saved.manifest.output, started_at, passed=True, cached=saved.cached)
    context.warnings += [warning for warning in saved.manifest.warnings if warning not in context.warnings]


@contextmanager
def _copy_of_setup(context: AttemptContext, saved: _Saved, name: CheckName) -> Iterator[tuple[_Saved, Path]]:
    """Check out only inside this block. Build tools would take files that are older than set-up's as built already."""
    setups = context.services.setups
    should_stop = context.running.should_stop
    with context.services.workspaces.folder() as staging:
        copy = staging.cwd / "copy"
        if not setups.take_copy(saved.entry, saved.manifest, copy, should_stop):
            saved = _run_unless_saved(context, saved.source, saved.entry, name)
            if not setups.take_copy(saved.entry, saved.manifest, copy, should_stop):
                raise WorkspaceError.of(f"Something keeps changing the files in {setups.folder}", retryable=True)
        yield saved, copy
    if not saved.source.patch:
        setups.make_spares_later(saved.entry)


def _setup_for(context: AttemptContext, source: Source, name: CheckName) -> _Saved:
    """Jobs share only what ran on an untouched commit. What ran on an agent's patch is kept for that very patch."""
    untouched = Source(source.repo, source.commit)
    inputs = _inputs(context, untouched)
    has_match = any(not path.endswith("/") for path in inputs)  # the others are there as submodules
    if source.repo.setup_inputs and not has_match and name == "setup":
        context.warnings.append("No committed file matches setup_inputs, so set-up is reused whatever changes")

    patched_inputs = inputs
    if source.patch:
        patched_inputs = _inputs(context, source)
    given = replace(source, agents_patch=None)
    if patched_inputs == inputs:
        saved = _shared_setup(context, untouched, name, inputs)
    elif given.patch and _inputs(context, given) == patched_inputs:  # the earlier job changed them, not this agent
        saved = _own_setup(context, given, name)
    else:
        return _own_setup(context, source, name)

    if (saved.source.patch or "") == (source.patch or ""):
        return saved
    if saved.manifest.has_project_copy:
        return _own_setup(context, source, name)
    outdated = differing(saved.manifest.copied_code, _copied_code_in(context, source, saved))
    if not outdated:
        return saved
    if source.agents_patch:
        context.warnings += naming(_OUTDATED_COPIES, outdated)
    return _own_setup(context, source, name)


def _shared_setup(context: AttemptContext, untouched: Source, name: CheckName, inputs: object) -> _Saved:
    """The commit's set-up. One that ran on another commit will do, unless it holds that commit's code."""
    while True:
        saved = _saved_under(context, untouched, name, inputs)
        if saved.manifest.commit == untouched.commit:
            return saved
        if saved.manifest.has_project_copy:
            return _own_setup(context, untouched, name)
        code = _copied_code_in(context, untouched, saved)
        if code == saved.manifest.copied_code:
            return saved
        inputs = [inputs, code]


def _own_setup(context: AttemptContext, source: Source, name: CheckName) -> _Saved:
    return _saved_under(context, source, name, [source.commit, source.patch])


def _inputs(context: AttemptContext, source: Source) -> dict[str, str]:
    """Submodules always count: set-up may build or install them, and no pattern is matched against their files."""
    repo = source.repo
    should_stop = context.running.should_stop
    return context.services.workspaces.select(
        repo, source.commit, source.patch, repo.setup_inputs, should_stop, with_submodules=repo.submodules
    )


def _copied_code_in(context: AttemptContext, source: Source, saved: _Saved) -> dict[str, str]:
    """The source's own versions of the files that the set-up holds copies of."""
    copied = saved.manifest.copied_code
    if not copied:
        return {}
    return {path: version for path, version in _versions(context, source, SOURCES).items() if path in copied}


def _built_from_other_code(context: AttemptContext, source: Source, found: Manifest) -> Sequence[str]:
    if not found.built_code:
        return ()
    return outdated_by(differing(found.sources, _versions(context, source, SOURCES)), found.built_code)


def _versions(context: AttemptContext, source: Source, patterns: Sequence[str]) -> dict[str, str]:
    should_stop = context.running.should_stop
    return context.services.workspaces.select(source.repo, source.commit, source.patch, patterns, should_stop)


def _saved_under(context: AttemptContext, source: Source, name: CheckName, inputs: object) -> _Saved:
    """The set-up that these inputs decide. It is not evicted until the attempt ends."""
    setups = context.services.setups
    repo = source.repo
    command = [repo.setup, repo.env, repo.setup_pass_env]
    place = [str(setups.folder), is_sandboxed(context)]  # these decide the paths that it records
    entry = context.cleanup.enter_context(setups.using(cache_key(_LAYOUT, location(repo.url), command, place, inputs)))
    found = setups.read(entry)
    if found:
        return _Saved(source, entry, found, cached=True)
    return _run_unless_saved(context, source, entry, name)


def _run_unless_saved(context: AttemptContext, source: Source, entry: Entry, name: CheckName) -> _Saved:
    """Of the jobs that need it, one runs it and the rest wait. If that one fails or dies, the next takes over."""
    setups = context.services.setups
    with entry.taking_turns("setup", context.running.should_stop):
        found = setups.read(entry)
        if found and setups.is_intact(entry, found):
            return _Saved(source, entry, found, cached=True)
        with context.services.workspaces.folder() as folder:
            tree = Tree(source.repo, folder, _check_out(context, folder, source))
            return _Saved(source, entry, _run_and_save(context, source, tree, entry, name), cached=False)


def _run_and_save(context: AttemptContext, source: Source, tree: Tree, entry: Entry, name: CheckName) -> Manifest:
    folder = tree.folder
    before = files.paths_in_checkout(folder.cwd)
    started_at = time.monotonic()
    run = checks.run_setup(context, tree, name)
    if not run.exit.succeeded:
        checks.record(context, name, source.repo.setup, run.output, started_at, passed=False)
        raise _failure(source, run)

    executables, edited = manifest.tracked_changes(tree.checkout)
    # Kept, such a change would enter the patch with the agent's next edit, or overwrite a later commit's file.
    warnings = naming("Set-up's changes to tracked files were discarded", edited)
    made = files.new_in_checkout(folder.cwd, before)
    code = _versions(context, source, SOURCES)

    def describe(saved: Path) -> Manifest:
        for variable, paths in manifest.blank_secrets(saved, setup_secrets(source.repo, os.environ)).items():
            warnings.append(f"Set-up left the value of {variable} in files, where it was overwritten: {listed(paths)}")
        has_project_copy = manifest.has_project_copy(saved, WORKSPACE if is_sandboxed(context) else folder.cwd)
        if has_project_copy:
            warnings.append(_PROJECT_COPY)
        built_code = manifest.built_in(saved)
        return Manifest(
            commit=source.commit,
            output=run.output,
            warnings=[context.services.redactor.mask_all(warning) for warning in warnings],
            made=made,
            executables=executables,
            folder_names=rewriting.find(saved, manifest.random_parts(folder)),
            has_project_copy=has_project_copy,
            copied_code={path: code[path] for path in sorted(manifest.copied_among(code, folder.cwd, saved))},
            built_code=built_code,
            sources=code if built_code else {},
            fingerprint=files.fingerprint(saved),
        )

    setups = context.services.setups
    with context.services.workspaces.folder() as staging:
        manifest.take_out(folder, made, staging.cwd)
        found = setups.save(entry, staging.cwd, describe, context.running.should_stop, with_spares=not source.patch)
        setups.remove_later(staging)
        return found


def _failure(source: Source, run: CheckRun) -> Rejected:
    argv = source.repo.setup
    cause = checks.with_last_words(argv, run)
    if source.agents_patch:
        return Rejected.sending_back(
            f"Set-up failed with the agent's changes: {cause}",
            f"Your changes made the repository's set-up run again, and {checks.summary(argv, run)}. "
            f"The end of its output:\n{run.output}",
        )
    was_killed = run.exit.ending is Ending.EXITED and (run.exit.code or 0) < 0
    failure = Failure.of(
        Category.WORKSPACE,
        f"Set-up failed: {cause}",
        hint="Read its output with `shunter logs ID`. Correct the repository's `setup`, or install what it needs.",
        retryable=was_killed or is_transient(run.output) or bool(_NODE_NETWORK_ERROR.search(run.output)),
        host_fault="repo" if run.missing_programs else None,
    )
    if source.start_patch and not failure.retryable:
        return _FailedOnStartPatch(failure)
    return Rejected(failure)
