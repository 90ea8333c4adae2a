"""The stage that rejects a patch which touches a repository's protected paths."""

from shunter_worker.attempt.context import AttemptContext
from shunter_worker.rejection import Rejected
from shunter_worker.workspace.changes.wording import listed
from shunter_worker.workspace.selection import differing


def check_protected_paths(context: AttemptContext) -> None:
    """Compares those paths with the patch and without, so that every kind of change counts."""
    repository = context.repository
    if not repository or not repository.settings.protected or not repository.changes().patch:
        return
    repo = repository.settings

    def protected_files(patch: str | None) -> dict[str, str]:
        should_stop = context.running.should_stop
        return context.services.workspaces.select(repo, repository.base_commit, patch, repo.protected, should_stop)

    touched = differing(protected_files(None), protected_files(repository.changes().patch))
    if touched:
        problem = f"The patch touches protected paths: {listed(touched)}"
        raise Rejected.sending_back(
            problem,
            feedback=f"{problem}. Do not add, edit, move or delete anything that matches: {', '.join(repo.protected)}",
            hint="Reword the task, or change the repository's `protected`.",
        )
