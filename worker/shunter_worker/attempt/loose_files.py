"""The stage that names the files of a job without a repository, since they go with its folder."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from shunter_worker.attempt.context import AttemptContext
from shunter_worker.workspace.changes.by_products import walk_without_by_products
from shunter_worker.workspace.changes.wording import naming

_MOST_COUNTED = 10_000


def name_loose_files(context: AttemptContext) -> None:
    """Warns of files that the agent wrote and nobody will get, and of an earlier job's that it never had."""
    job = context.job
    if context.repository:
        return
    present = itertools.islice(_files_in(context.folder.cwd), _MOST_COUNTED)
    written = set(present).difference(context.files, context.artifacts)
    context.warnings += naming("The job has no repo, so the files that it wrote were not kept", written)
    if job.access == "read-only":
        return
    for job_id in job.after:
        earlier = context.upstream.get(job_id)
        if earlier and earlier.result:
            headline = f"The job has no repo, so it did not have the files of job {job_id}"
            context.warnings += naming(headline, earlier.result.changed_files)


def _files_in(root: Path) -> Iterator[str]:
    """Relative paths, without by-products."""
    for inside, folders, names in walk_without_by_products(root):
        if ".git" in folders:
            folders.remove(".git")
        for name in names:
            yield str(inside / name)
