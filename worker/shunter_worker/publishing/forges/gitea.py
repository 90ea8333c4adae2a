"""Gitea."""

from urllib.parse import quote

from shunter_worker.publishing.forges.api import Refused
from shunter_worker.publishing.forges.base import PullRequest
from shunter_worker.publishing.forges.github import GitHub, pull_request_from


class Gitea(GitHub):
    """Its API follows GitHub's, but has no filter by branch."""

    @staticmethod
    def headers(token: str) -> dict[str, str]:
        return {"authorization": f"token {token}"}

    def find(self, branch: str, base: str) -> PullRequest | None:
        path = f"/repos/{self._project}/pulls/{quote(base, safe='')}/{quote(branch)}"
        try:
            return pull_request_from(self._api.call("GET", path))
        except Refused as error:
            if error.status != 404:
                raise
        self._api.call("GET", f"/repos/{self._project}")  # an unknown project gives 404 too, and must be an error
        return None
