"""An earlier job's patch, as the starting point of a later job."""

from contextlib import suppress
from dataclasses import replace

from shunter_worker.workspace.errors import WorkspaceError
from shunter_worker.workspace.git import Git, GitFailed

_APPLY = ("apply", "--cached", "--whitespace=nowarn")
_MOST_COMMITS_SEARCHED = 100
_MOST_PATHS_FOLLOWED = 20


def patched_tree(git: Git, commit: str, patch: str) -> str:
    """The id of the tree that the patch makes of the commit. If it was made for another commit, it is merged."""
    git("read-tree", commit)
    with suppress(GitFailed):
        git(*_APPLY, stdin=patch.encode(errors="replace"))
        return git.line("write-tree")

    applying = replace(git, action=f"apply the previous job's patch to {commit[:12]}")
    try:
        applying(*_APPLY, "--3way", stdin=patch.encode(errors="replace"))
    except GitFailed as error:
        if error.failure.retryable:
            raise
        unmerged = git("diff-index", "--cached", "--name-only", "--diff-filter=U", commit, "--").decode().splitlines()
        message = error.message
        if unmerged:
            message = f"Cannot {applying.action}: it conflicts in {', '.join(unmerged)}"
        hint = "Leave out `ref` to start from that job's own commit, or name a ref that already holds its patch."
        raise WorkspaceError.of(message, hint=hint) from None
    return git.line("write-tree")


def is_in_history(git: Git, commit: str, patch: str, base_commit: str, files: tuple[str, ...]) -> bool:
    """Whether the patch, which changes `files` of `base_commit`, has been committed on the way to `commit`.

    Later commits may have changed the same lines again, so each one that touches those files is tried.
    """
    search = ("rev-list", "--full-history", "--ignore-missing", commit, f"^{base_commit}")
    commits = git("--literal-pathspecs", *search, "--", *files[:_MOST_PATHS_FOLLOWED]).decode().split()
    oldest_first = commits[::-1][:_MOST_COMMITS_SEARCHED]
    newest = commits[:1]
    return any(_holds(git, candidate, patch) for candidate in dict.fromkeys(newest + oldest_first))


def _holds(git: Git, commit: str, patch: str) -> bool:
    git("read-tree", commit)
    try:
        git(*_APPLY, "--reverse", "--check", stdin=patch.encode(errors="surrogateescape"))
    except GitFailed:
        return False
    return True
