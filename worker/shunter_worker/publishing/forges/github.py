"""GitHub, and GitHub Enterprise Server."""

from typing import Any

from shunter_worker.publishing.forges.base import Forge, PullRequest, most_alive


class GitHub(Forge):
    """Its REST API."""

    @staticmethod
    def headers(token: str) -> dict[str, str]:
        return {
            "authorization": f"Bearer {token}",
            "accept": "application/vnd.github+json",
            "x-github-api-version": "2022-11-28",
        }

    def read(self, number: int) -> PullRequest:
        return pull_request_from(self._api.call("GET", f"/repos/{self._project}/pulls/{number}"))

    def find(self, branch: str, base: str) -> PullRequest | None:
        owner = self._project.partition("/")[0]
        query = {"head": f"{owner}:{branch}", "base": base, "state": "all"}
        answers = self._api.call("GET", f"/repos/{self._project}/pulls", query=query)
        # GitHub ignores a `head` that it cannot make sense of, and then lists other people's pull requests.
        return most_alive(pull_request_from(answer) for answer in answers if answer["head"]["ref"] == branch)

    def reword(self, number: int, title: str, body: str) -> None:
        self._api.call("PATCH", f"/repos/{self._project}/pulls/{number}", body={"title": title, "body": body})

    def _create(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        fields = {"head": branch, "base": base, "title": title, "body": body}
        return pull_request_from(self._api.call("POST", f"/repos/{self._project}/pulls", body=fields))


def pull_request_from(answer: Any) -> PullRequest:
    """From the JSON of GitHub, which Gitea follows."""
    state = "merged" if answer.get("merged_at") else answer["state"]
    body = answer["body"] or ""
    return PullRequest(number=answer["number"], url=answer["html_url"], state=state, title=answer["title"], body=body)
