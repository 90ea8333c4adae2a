"""Making commits from patches, with git's plumbing alone: there is no work tree, so no hook or filter can run."""

from dataclasses import replace

from shunter.text import preview
from shunter_worker.publishing.errors import PublishFailed
from shunter_worker.publishing.plan import Plan, PlannedCommit
from shunter_worker.workspace.git import Git, GitFailed, split_nul
from shunter_worker.workspace.large_files import LargeFiles

_TRAILER = "Shunter-Job"
_APPLY = ("apply", "--cached", "--whitespace=nowarn")


class Committer:
    """Works in a bare repository that has the base commit. `author` is `Name <address>`."""

    def __init__(self, git: Git, author: str, large_files: LargeFiles | None) -> None:
        self._git = git
        self._author = author
        self._large_files = large_files

    def build(self, plan: Plan, onto: str) -> str:
        """The last of the plan's commits. If `onto` is not the plan's base, each one's changes are merged into it."""
        head = onto
        tree_before = plan.base_commit
        if plan.published_patch:
            tree_before = self._tree_of(plan.base_commit, plan.published_patch)
        for planned in plan.commits:
            tree = self._tree_of(plan.base_commit, planned.patch)
            if onto == plan.base_commit:
                head = self._commit(tree, head, planned)
            else:
                head = self._commit(self._merged(head, tree_before, tree), head, planned)
            tree_before = tree
        return head

    def find(self, plan: Plan, tip: str) -> str | None:
        """The plan's last commit, if it is in the history of `tip`, even amended or rebased."""
        trailer = f"--grep=^{_TRAILER}: {plan.commits[-1].job_id}$"
        found = self._git.line("rev-list", "--max-count=1", trailer, tip, f"^{plan.base_commit}", "--")
        return found or None

    def _tree_of(self, base_commit: str, patch: str) -> str:
        self._git("read-tree", base_commit)
        self._git(*_APPLY, "--allow-empty", stdin=patch.encode())
        if self._large_files:
            self._large_files.replace_with_pointers(base_commit)
        return self._git.line("write-tree")

    def _merged(self, head: str, tree_before: str, tree: str) -> str:
        changes = self._git("diff-tree", "--patch", "--binary", "--full-index", tree_before, tree)
        self._git("read-tree", head)
        try:
            self._git(*_APPLY, "--3way", "--allow-empty", stdin=changes)
        except GitFailed as error:
            if error.failure.retryable:
                raise
            unmerged = split_nul(
                self._git("diff-index", "--cached", "-z", "--name-only", "--diff-filter=U", head, "--")
            )
            where = b", ".join(unmerged).decode(errors="replace") or error.message
            raise PublishFailed(
                f"Someone has changed the branch meanwhile, and the patch conflicts with that: {preview(where)}",
                hint="Their commits are untouched. Follow up the last published job again, or apply this patch.",
            ) from None
        return self._git.line("write-tree")

    def _commit(self, tree: str, parent: str, planned: PlannedCommit) -> str:
        name, _, address = self._author.removesuffix(">").partition(" <")
        variables = dict(self._git.variables)
        for role in ("AUTHOR", "COMMITTER"):
            variables[f"GIT_{role}_NAME"] = name
            variables[f"GIT_{role}_EMAIL"] = address
            variables[f"GIT_{role}_DATE"] = f"@{int(planned.at.timestamp())} +0000"
        message = f"{planned.message}\n\n{_TRAILER}: {planned.job_id}\n"
        git = replace(self._git, variables=variables)
        return git("commit-tree", "-p", parent, tree, stdin=message.encode()).decode().strip()
