"""apply."""

from pathlib import Path
from typing import Annotated

import typer

from shunter.cli import localrepo, output
from shunter.cli.commands.show import AttemptNumber, patch_of
from shunter.cli.options import AsJson, JobId
from shunter.client.sync import Client
from shunter.errors import Conflict
from shunter.text import preview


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

    if (check := localrepo.git(top, "apply", "--check", stdin=patch)).returncode:
        if localrepo.git(top, "apply", "--check", "--reverse", stdin=patch).returncode == 0:
            raise Conflict(f"The patch is already applied in {top}")
        reason = preview(check.stderr.decode(errors="replace"))
        raise Conflict(
            f"The patch does not apply in {top}, and nothing was changed: {reason}",
            hint=f"It was made for commit {job.base_commit}.",
        )
    if not dry_run and (done := localrepo.git(top, "apply", "--whitespace=nowarn", stdin=patch)).returncode:
        raise Conflict(f"git could not write the patch in {top}: {preview(done.stderr.decode(errors='replace'))}")

    head = localrepo.git(top, "rev-parse", "HEAD").stdout.decode().strip()
    if head != job.base_commit:
        output.note(f"warning: the patch was made for commit {job.base_commit}, and HEAD is {head}", "yellow")
    if as_json:
        output.print_json({"id": job.id, "repo": top, "applied": not dry_run})
    else:
        output.say(f"The patch applies in {top}" if dry_run else f"Applied the patch in {top}")
