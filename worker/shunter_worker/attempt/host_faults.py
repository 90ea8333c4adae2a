"""Telling this host's faults from the job's, and finding what the host cannot serve without running anything."""

import os
from collections.abc import Sequence

from shunter.model.attempt import Attempt
from shunter.model.failures import Category, Failure, HostFault
from shunter.model.fleet import Withheld
from shunter.settings.sections import Settings
from shunter.store.worker_side.leases import Blame, Lease
from shunter_worker import policy
from shunter_worker.attempt.services import WorkerServices
from shunter_worker.backends.readiness import find_program
from shunter_worker.process.types import SHELL_CANNOT_RUN
from shunter_worker.workspace import WorkspaceError
from shunter_worker.workspace.sources import local_path, location

# Less than this is full. It is low because a disk that is merely tight may still do; if not, an attempt finds out.
_LEAST_FREE_BYTES = 256 * 1024
_LEAST_FREE_FILES = 4

_NEXT_TRY_SECONDS = 60
_NEXT_PAID_TRY_SECONDS = 900
_FULL_DISK = ("no space left", "enospc", "disk quota exceeded", "out of diskspace", "disk is full", "disk full")
_UNREACHABLE_REPO = ("Cannot fetch the repository", "git is not installed")  # a ref that is not there has other words
_NO_MODEL_CALLED = (Category.AUTH, Category.CONFIG)


def withheld_here(services: WorkerServices) -> tuple[Withheld, ...]:
    """A full disk, missing programs and missing repositories. A login can hide in a keychain, so it is not checked."""
    withheld = []
    disk = services.workspaces.root.parent
    if _is_full(disk):
        withheld.append(Withheld(scope="host", message=f"No space left on the disk of {disk}"))
    for name, backend in services.backends.items():
        if not is_installed(services, name):
            withheld.append(Withheld(scope="backend", name=name, message=f"{backend.command[0]} is not installed"))
    for name, repo in services.settings.repos.items():
        if _is_missing_folder(repo.url):
            withheld.append(Withheld(scope="repo", name=name, message="Its folder does not exist"))
    return tuple(withheld)


def _is_missing_folder(url: str) -> bool:
    try:
        path = local_path(location(url))
    except WorkspaceError:  # an attempt says what is wrong with the URL
        return False
    # git also looks for the folder with ".git" added.
    return path is not None and not os.path.exists(path) and not os.path.exists(f"{path}.git")


def is_installed(services: WorkerServices, backend_name: str) -> bool:
    """Whether this worker defines the backend, and finds its program."""
    backend = services.backends.get(backend_name)
    return backend is not None and find_program(backend, services.environments[backend_name]) is not None


def _is_full(folder: os.PathLike[str]) -> bool:
    try:
        disk = os.statvfs(folder)
    except OSError:  # the next attempt makes the folder again, or says why it cannot
        return False
    # A file system that has no limit on blocks or on files reports a total of zero.
    no_bytes = disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES
    no_files = disk.f_files > 0 and disk.f_favail < _LEAST_FREE_FILES
    return no_bytes or no_files


def host_fault_of(attempt: Attempt, *, installed: bool) -> HostFault | None:
    """What a stage has marked, or else what the failure itself shows: such as a bad login or a full disk."""
    failure = attempt.error
    if failure is None:
        return None
    if failure.host_fault:
        return failure.host_fault
    if failure.category is Category.AUTH:
        return "backend"
    if failure.category is Category.CONFIG and (attempt.exit_code in SHELL_CANNOT_RUN or not installed):
        return "backend"
    if failure.category is Category.WORKSPACE and any(words in failure.message.lower() for words in _FULL_DISK):
        return "host"
    if failure.category is Category.WORKSPACE and any(words in failure.message for words in _UNREACHABLE_REPO):
        return "repo"
    return None


def was_paid(attempt: Attempt) -> bool:
    """Whether a model may have been called. Not every CLI reports its usage."""
    if attempt.usage and (attempt.usage.total_tokens or attempt.usage.cost_usd):
        return True
    refused_at_once = attempt.error is not None and attempt.error.category in _NO_MODEL_CALLED
    return attempt.exit_code is not None and not refused_at_once


def follows_the_job(attempt: Attempt, earlier: Sequence[Attempt]) -> bool:
    """Whether a fault has now cost the job money on a second host, so that the job itself is the likely cause."""
    paid_elsewhere = [other for other in earlier if policy.is_excused(other) and was_paid(other)]
    return was_paid(attempt) and bool(paid_elsewhere)


def blame_for(lease: Lease, attempt: Attempt, failure: Failure, fault: HostFault, settings: Settings) -> Blame:
    """What to withhold from this host, and for how long."""
    names = {"backend": attempt.backend, "repo": lease.job.repo}
    paid = was_paid(attempt)
    usual_seconds = _NEXT_PAID_TRY_SECONDS if paid else _NEXT_TRY_SECONDS
    seconds = policy.row_for(failure, settings).close_seconds or usual_seconds
    return Blame(fault, names.get(fault), failure.message, min(seconds, settings.probe_seconds), paid)
