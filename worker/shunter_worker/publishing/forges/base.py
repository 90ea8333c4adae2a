"""What publishing needs of a forge."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from shunter_worker.publishing.forges.api import Api, Refused

PullRequestState = Literal["open", "closed", "merged"]


class PullRequest(BaseModel):
    """A pull request, or as GitLab calls it, a merge request."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    number: int
    """Its number within the repository."""
    url: str = Field(pattern=r"^https?://[^\s\x00-\x1f\x7f-\x9f]+$")
    """Its web page. It becomes a link, so it can be nothing else."""
    state: PullRequestState
    """`closed` means closed without being merged."""
    title: str
    """As it is now, with any edit of a person's."""
    body: str
    """The same for its description."""


class Forge(ABC):
    """One repository on one forge. Every method may raise `TryLater` or `PublishFailed`."""

    def __init__(self, api: Api, project: str) -> None:
        self._api = api
        self._project = project

    @staticmethod
    @abstractmethod
    def headers(token: str) -> dict[str, str]:
        """What each call carries."""

    @abstractmethod
    def read(self, number: int) -> PullRequest:
        """The pull request with this number."""

    @abstractmethod
    def find(self, branch: str, base: str) -> PullRequest | None:
        """The pull request from `branch` to `base`, in any state, even if the branch is gone."""

    @abstractmethod
    def reword(self, number: int, title: str, body: str) -> None:
        """Replaces a pull request's title and body."""

    @abstractmethod
    def _create(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """Opens a pull request. A forge refuses a second open one between the same branches."""

    def open(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """Opens a pull request, or gives the one that another try has opened meanwhile."""
        try:
            return self._create(branch, base, title, body)
        except Refused as error:
            if error.status not in (409, 422):
                raise
            existing = self.find(branch, base)
            if existing is None:
                raise
            return existing


def most_alive(pull_requests: Iterable[PullRequest]) -> PullRequest | None:
    """An open one if there is one, and else the latest."""
    return max(pull_requests, key=lambda found: (found.state == "open", found.number), default=None)
