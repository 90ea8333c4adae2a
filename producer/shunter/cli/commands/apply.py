"""`shunter apply`."""

from pathlib import Path
from typing import Annotated

import typer

from shunter.cli import localrepo, output
from shunter.cli.commands.show import AttemptNumber, patch_of
from shunter.cli.lfs import lfs_data_lost
from shunter.cli.options import AsJson, JobId
from shunter.cli.views import short
from shunter.client.sync import Client
from shunter.errors import Conflict
from shunter.model.job import Job
from shunter.text import preview

_APPLY = ("apply", "--whitespace=nowarn")  # whatever the user's apply.whitespace says


def apply(
    job_id: JobId,
    repo: Annotated[Path, typer.Option(metavar="DIR", help="The checkout to change.")] = Path(),
    attempt: AttemptNumber = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check that it applies.")] = False,
    as_json: AsJson = False,
) -> None:
    """Apply a job's patch to a checkout's files: all of it, or none. Nothing is staged or committed."""
    with Client() as client:
        job = client.get(job_id)
    patch = patch_of(job, attempt).encode()
    top = localrepo.locate(repo)  # from a subfolder, git would silently skip the files outside it
    head = localrepo.git(top, "rev-parse", "HEAD").stdout.decode().strip()

    _check_keeps_lfs_data(patch, top)
    _check_applies(patch, top, job, head)
    if not dry_run:
        _write(patch, top)

    if head != job.base_commit:
        output.note(f"warning: the patch was made for commit {job.base_commit}, and HEAD is {head}", "yellow")
    if as_json:
        output.print_json({"id": job.id, "repo": top, "applied": not dry_run})
    elif dry_run:
        output.say(f"The patch applies in {top}")
    else:
        output.say(f"Applied the patch in {top}")


def _check_keeps_lfs_data(patch: bytes, top: Path) -> None:
    spoiled = lfs_data_lost(patch, top)
    if spoiled:
        files = preview(", ".join(spoiled))
        raise Conflict(
            f"The patch would replace LFS data with a pointer, so nothing was changed: {files}",
            hint="Its agent saw pointers in place of the data. Run the job again on a worker that supplies LFS files.",
        )


def _check_applies(patch: bytes, top: Path, job: Job, head: str) -> None:
    check = localrepo.git(top, *_APPLY, "--check", stdin=patch)
    if check.returncode == 0:
        return
    reverse_check = localrepo.git(top, *_APPLY, "--check", "--reverse", stdin=patch)
    if reverse_check.returncode == 0:
        raise Conflict(f"The patch is already applied in {top}")
    reason = preview(check.stderr.decode(errors="replace"))
    raise Conflict(
        f"The patch does not apply in {top}, and nothing was changed: {reason}",
        hint=misfit_hint(job, head),
    )


def misfit_hint(job: Job, head: str) -> str:
    """The likely reason why a job's patch does not fit a checkout that is at this commit."""
    if head != job.base_commit:
        return f"It was made for commit {job.base_commit}."
    if job.follows:
        earlier = short(job.follows)
        return (
            f"It includes the work of job {earlier}. "
            f"If you have applied that, undo it first with `shunter show {earlier} --patch | git apply -R`."
        )
    return "It was made for this commit, so uncommitted changes are in its way."


def _write(patch: bytes, top: Path) -> None:
    applied = localrepo.git(top, *_APPLY, stdin=patch)
    if applied.returncode != 0:
        reason = preview(applied.stderr.decode(errors="replace"))
        raise Conflict(f"git could not write the patch in {top}: {reason}")
