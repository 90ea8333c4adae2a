"""The repository that a publication goes to, as git sees it."""

import os
import re
from dataclasses import dataclass, replace

from shunter.settings.repos import RepoSettings
from shunter_worker.publishing.commits import Committer
from shunter_worker.publishing.errors import PublishFailed, TryLater
from shunter_worker.publishing.plan import Plan
from shunter_worker.workspace import lfs
from shunter_worker.workspace.bare import BareRepository
from shunter_worker.workspace.git import GitFailed
from shunter_worker.workspace.large_files import LargeFiles

# The worker's own configuration applies, for its logins. It must not add to what is pushed.
_PUSH = ("push", "--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
_OVERTAKEN = re.compile(r"fetch first|non-fast-forward|cannot lock ref.*(but expected|already exists)")
_REFUSED_HINT = "Let the worker's login push this branch, or change the rule that refused it. Then retry the job."


@dataclass(frozen=True)
class Branches:
    """What the remote had at one moment."""

    tips: dict[str, str]
    """Each branch's commit, by the branch's name."""
    default: str | None
    """The name of the default branch."""

    def base_for(self, *refs: str | None) -> str:
        """The first of the refs that is a branch, and else the default one. Nothing can be merged into a tag."""
        for ref in refs:
            name = (ref or "").removeprefix("refs/heads/")
            if name in self.tips:
                return name
        if self.default is None:
            raise PublishFailed("The repository has no default branch", hint="Set one, or the repository's `ref`.")
        return self.default


class Remote:
    """It pushes from a new bare repository, which has nothing of any checkout."""

    def __init__(self, repository: BareRepository, settings: RepoSettings) -> None:
        self._repository = repository
        self._url = repository.mirror.url
        self._large_files = LargeFiles(repository.git, repository.path) if settings.lfs else None
        self._committer = Committer(repository.git, settings.commit_author, self._large_files)

    def branches(self) -> Branches:
        """Asks the remote."""
        git = replace(self._repository.git, remote=self._url, action="list the repository's branches")
        listing = os.fsdecode(git("ls-remote", "--symref", "--", self._url, "HEAD", "refs/heads/*"))
        tips = re.findall(r"^([0-9a-f]+)\trefs/heads/(.+)$", listing, re.MULTILINE)
        default = re.search(r"^ref: refs/heads/(.+)\tHEAD$", listing, re.MULTILINE)
        return Branches({name: commit for commit, name in tips}, default[1] if default else None)

    def find(self, plan: Plan, tip: str) -> str | None:
        """The plan's last commit, if an earlier try has put it on the branch that is now at `tip`."""
        self._repository.supply(tip)
        return self._committer.find(plan, tip)

    def push(self, plan: Plan, branch: str, onto: str) -> str:
        """Adds the plan's commits on top of `onto`, and returns the last. It never forces, so it can lose no commit."""
        self._repository.supply(onto)
        commit = self._committer.build(plan, onto)
        git = self._repository.git
        if self._large_files:
            self._large_files.upload(self._url, lfs.server(git, self._repository.mirror, plan.base_commit))
        git = replace(git, remote=self._url, action=f"push the branch {branch}")
        try:
            git(*_PUSH, "--", self._url, f"{commit}:refs/heads/{branch}")
        except GitFailed as error:
            if _OVERTAKEN.search(error.message):
                raise TryLater(f"The branch {branch} moved during the push") from None
            is_forges_fault = error.failure.retryable or "internal server error" in error.message.lower()
            if is_forges_fault and "hook declined" not in error.message:
                raise TryLater(error.message) from None
            raise PublishFailed(error.message, hint=_REFUSED_HINT) from None
        return commit
