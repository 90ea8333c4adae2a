"""GitLab."""

from typing import Any
from urllib.parse import quote

from shunter_worker.publishing.forges.base import Forge, PullRequest, PullRequestState, most_alive

# One is `locked` for a moment while it is being merged.
_STATES: dict[str, PullRequestState] = {"opened": "open", "closed": "closed", "merged": "merged", "locked": "merged"}


class GitLab(Forge):
    """Its REST API, version 4."""

    @staticmethod
    def headers(token: str) -> dict[str, str]:
        return {"authorization": f"Bearer {token}"}

    def read(self, number: int) -> PullRequest:
        return _pull_request_from(self._api.call("GET", f"{self._path}/{number}"))

    def find(self, branch: str, base: str) -> PullRequest | None:
        query = {"source_branch": branch, "target_branch": base, "state": "all"}
        answers = self._api.call("GET", self._path, query=query)
        # A fork may have a branch of the same name.
        own = [answer for answer in answers if answer["source_project_id"] == answer["target_project_id"]]
        return most_alive(map(_pull_request_from, own))

    def reword(self, number: int, title: str, body: str) -> None:
        self._api.call("PUT", f"{self._path}/{number}", body={"title": title, "description": body})

    def _create(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        fields = {"source_branch": branch, "target_branch": base, "title": title, "description": body}
        return _pull_request_from(self._api.call("POST", self._path, body=fields))

    @property
    def _path(self) -> str:
        return f"/projects/{quote(self._project, safe='')}/merge_requests"


def _pull_request_from(answer: Any) -> PullRequest:
    state = _STATES[answer["state"]]
    body = answer["description"] or ""
    return PullRequest(number=answer["iid"], url=answer["web_url"], state=state, title=answer["title"], body=body)
