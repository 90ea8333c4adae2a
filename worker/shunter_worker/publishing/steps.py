"""One try at a publication. It first looks at what is there, so it can follow a try that was cut short anywhere."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from shunter.model.publication import Publication, own_branch, why_not_allowed
from shunter.settings.repos import RepoSettings
from shunter_worker.publishing import forges
from shunter_worker.publishing.build_description import brought_up_to_date
from shunter_worker.publishing.errors import PublishFailed
from shunter_worker.publishing.forges import Forge, PullRequest
from shunter_worker.publishing.plan import Plan
from shunter_worker.publishing.remote import Remote
from shunter_worker.workspace import Workspaces
from shunter_worker.workspace.errors import stopped


def check_allowed(name: str, repo: RepoSettings, publish_as: str | None) -> None:
    """Raises `PublishFailed` unless this worker's settings and environment let it publish in this way."""
    refusal = why_not_allowed(name, publish_as, repo.publishes)
    if refusal:
        raise PublishFailed(refusal, hint="Change the workers' settings, then retry the job.")
    if repo.forge:
        forges.token_of(repo.forge)


class PublicationTry:
    """`publication` says how far it got, also after an error."""

    def __init__(self, job_id: str, publication: Publication, should_stop: Callable[[], bool]) -> None:
        assert publication.branch  # it is chosen before the agent starts
        self.publication = publication
        self._branch = publication.branch
        self._is_follow_up = self._branch != own_branch(job_id)
        self._should_stop = should_stop

    def run(self, plan: Plan, workspaces: Workspaces, repo: RepoSettings, *, with_pull_request: bool) -> None:
        """Raises `PublishFailed`, `TryLater` or `WorkspaceError` unless the publication is complete."""
        self._note(detail="")
        with ExitStack() as stack:
            repository = stack.enter_context(workspaces.bare(repo, plan.base_commit, self._should_stop))
            remote = Remote(repository, repo)
            forge = None
            if repo.forge and (with_pull_request or self.publication.number):
                forge = stack.enter_context(forges.connect(repo.forge))

            branches = remote.branches()
            base = branches.base_for(self.publication.base, repo.ref)
            self._note(base=base)
            if base == self._branch or self._branch == branches.default:
                raise PublishFailed(f"{self._branch} is the base branch, which is never pushed to")

            tip = branches.tips.get(self._branch)
            commit = remote.find(plan, tip) if tip else None
            pull_request = self._existing(forge, base) if forge else None
            if pull_request and pull_request.state != "open":
                self._accept_closed(pull_request, commit)
                return
            self._note(commit=commit or self._push(plan, remote, tip))
            if forge and not pull_request:
                self._open(plan, forge, base)
            elif forge and pull_request and plan.earlier_title:
                self._reword(plan, forge, pull_request)

    def _existing(self, forge: Forge, base: str) -> PullRequest | None:
        number = self.publication.number
        found = forge.read(number) if number else forge.find(self._branch, base)
        if found:
            self._note(number=found.number, url=found.url)
        return found

    def _accept_closed(self, pull_request: PullRequest, commit: str | None) -> None:
        """A person has had the last word: nothing is reopened, and a deleted branch is not brought back."""
        if self._is_follow_up and not commit:
            raise closed_error(pull_request)
        self._note(commit=commit or self.publication.commit, detail=f"The pull request is already {pull_request.state}")

    def _push(self, plan: Plan, remote: Remote, tip: str | None) -> str:
        base_commit = plan.base_commit
        if tip is None and self._is_follow_up:
            raise deleted_error(self._branch)
        if tip is None or tip == base_commit:
            return remote.push(plan, self._branch, base_commit)
        if not self._is_follow_up:
            raise PublishFailed(
                f"The branch {self._branch} holds someone else's commits, and not this job's",
                hint="They are untouched. Rename or delete that branch, then retry the job.",
            )
        commit = remote.push(plan, self._branch, tip)
        self._note(detail="The branch had moved, so the patch was merged into it; verify ran before that")
        return commit

    def _open(self, plan: Plan, forge: Forge, base: str) -> None:
        if self._should_stop():
            raise stopped()
        opened = forge.open(self._branch, base, plan.title, plan.body)
        self._note(number=opened.number, url=opened.url)

    def _reword(self, plan: Plan, forge: Forge, pull_request: PullRequest) -> None:
        """People's own words stay. The commits are pushed by now, so a refusal does not fail the publication."""
        title = plan.title if pull_request.title == plan.earlier_title else pull_request.title
        body = brought_up_to_date(pull_request.body, plan.body)
        if body is None:
            self._add_detail("The pull request's description has been rewritten, so it was not updated")
            return
        try:
            forge.reword(pull_request.number, title, body)
        except PublishFailed as error:
            self._add_detail(f"The pull request's description was not updated. {error.message}")

    def _add_detail(self, sentence: str) -> None:
        self._note(detail=". ".join(filter(None, [self.publication.detail, sentence])))

    def _note(self, **fields: Any) -> None:
        self.publication = self.publication.model_copy(update=fields)


def deleted_error(branch: str | None) -> PublishFailed:
    """For a follow-up, which does not bring back a branch that a person has removed."""
    return PublishFailed(f"The branch {branch} has been deleted", hint="Restore it, then retry the job.")


def closed_error(pull_request: PullRequest) -> PublishFailed:
    """For a follow-up, whose commit nobody would see on a pull request that is no longer open."""
    hint = "Reopen it and retry this job, or submit a new one."
    if pull_request.state == "merged":
        hint = "Follow up the last published job again: that starts from the base branch, with a new pull request."
    return PublishFailed(f"The pull request {pull_request.url} is {pull_request.state}", hint=hint)
