"""How verify does without the agent's work. It is found out once on a host for each commit."""

import time
from contextlib import suppress

from pydantic import TypeAdapter

from shunter.model.failures import Category
from shunter_worker.attempt import checks
from shunter_worker.attempt.confinement import is_sandboxed
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.attempt.missing_tools import CheckRun
from shunter_worker.attempt.setup import Source, clean_tree
from shunter_worker.rejection import Rejected
from shunter_worker.workspace.host_cache import Entry, HostCache, cache_key
from shunter_worker.workspace.sources import location

_CACHE_BYTES = 16 << 20
_ENTRY_BYTES = 16 << 10  # on disk, with its folder
_RESULT_FILE = "result.json"
_RUN = TypeAdapter(CheckRun)


def require_green_base(context: AttemptContext) -> None:
    """Fails a job that would be verified, before any agent is paid, if verify fails already."""
    repository = context.repository
    if not repository or not repository.settings.require_green_base or context.job.access == "read-only":
        return
    run = untouched_run(context, repository)
    if not run.exit.succeeded:
        raise Rejected.of(
            Category.WORKSPACE,
            f"Verify fails on {untouched_name(repository)}, and the repository has require_green_base: "
            + checks.with_last_words(repository.settings.verify, run),
            hint="Mend the branch and submit a new job. If the fault was the host's, `shunter retry ID` checks again.",
            host_fault="repo" if run.missing_programs else None,
        )


def untouched_name(repository: Repository) -> str:
    """What the agent was given, in words."""
    name = f"the untouched commit {repository.base_commit[:12]}"
    if repository.verified_patch:
        name += " with the earlier job's patch"
    return name


def untouched_run(context: AttemptContext, repository: Repository) -> CheckRun:
    """Verify's run on what the agent was given. Jobs that ask at the same time wait for one run."""
    repo = repository.settings
    source = Source(repo, repository.base_commit, repository.verified_patch)
    settings = repo.model_dump(mode="json", exclude={"ref"}) | {"url": location(repo.url)}
    sandbox = [is_sandboxed(context), context.settings.sandbox.model_dump(mode="json")]
    key = cache_key(settings, sandbox, source.commit, source.patch)
    cache = HostCache(context.settings.home / "baselines", _CACHE_BYTES)

    started_at = time.monotonic()
    with cache.using(key) as entry, entry.taking_turns("verify", context.running.should_stop):
        run = _remembered(context, entry)
        cached = run is not None
        if run is None:
            with clean_tree(context, source) as tree:
                run = checks.run_verify(context, tree, "verify-base")
            _remember(entry, run)
            cache.evict()
    checks.record(context, "verify-base", repo.verify, run.output, started_at, passed=run.exit.succeeded, cached=cached)
    return run


def _remembered(context: AttemptContext, entry: Entry) -> CheckRun | None:
    """A failure may have been the host's, so it is not believed once an operator has retried the job."""
    was_retried = context.running.lease.attempt.number > 1 and not context.earlier_attempts
    with suppress(FileNotFoundError, ValueError):
        run = _RUN.validate_json((entry.path / _RESULT_FILE).read_bytes())
        if run.exit.succeeded or not was_retried:
            return run
    return None


def _remember(entry: Entry, run: CheckRun) -> None:
    if run.missing_programs:  # that is quick to find again, and is mended on the host, with no new commit
        entry.mark_empty()
        (entry.path / _RESULT_FILE).unlink(missing_ok=True)
        return
    (entry.path / _RESULT_FILE).write_bytes(_RUN.dump_json(run))
    entry.mark_filled(_ENTRY_BYTES)
