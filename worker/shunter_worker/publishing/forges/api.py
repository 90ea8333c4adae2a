"""Calling a forge's API, and telling a refusal from a fault that will pass."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from shunter.settings.forge import ForgeSettings
from shunter.text import preview
from shunter_worker.publishing.errors import PublishFailed, TryLater

_PASSING_STATUSES = (408, 423, 425, 429)
_UNSTATED_LIMIT_SECONDS = 60  # what GitHub asks for when its headers name no time
_HINTS = {
    401: "Give the worker a valid token, then retry the job.",
    403: "Let the token read the repository and write its pull requests, then retry the job.",
    404: "Check the forge's api_url and project, and that the token may see the repository. Then retry the job.",
}


class Refused(PublishFailed):
    """The forge answered, and said no."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, hint=_HINTS.get(status))
        self.status = status
        """The answer's HTTP status."""


class Api:
    """One forge's HTTP API. Redirects are not followed, so the token goes to `api_url` alone."""

    def __init__(self, settings: ForgeSettings, headers: Mapping[str, str]) -> None:
        import httpx  # slow to import, and most workers publish nothing

        self._url = settings.api_url
        self._http = httpx.Client(headers={"user-agent": "shunter", **headers}, timeout=settings.timeout_seconds)

    def call(self, method: str, path: str, *, query: Mapping[str, str] | None = None, body: object = None) -> Any:
        """The answer's JSON. Raises `TryLater` or `Refused`."""
        import httpx

        try:
            response = self._http.request(method, self._url + path, params=query, json=body)
        except httpx.RequestError as error:
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            raise TryLater(f"The forge did not answer ({cause})") from None
        if not response.is_success:
            raise error_for(response.status_code, response.headers, response.text)
        try:
            return response.json()
        except ValueError:  # such as a proxy's page during maintenance
            raise TryLater("The forge's answer is not JSON. If this lasts, check its api_url") from None

    def close(self) -> None:
        """Closes the connections."""
        self._http.close()


def error_for(status: int, headers: Mapping[str, str], text: str) -> TryLater | Refused:
    """What an answer other than a success means. The headers' names are in lower case."""
    complaint = _complaint(text)
    message = f"The forge answered HTTP {status}: {complaint}".removesuffix(": ")
    if 300 <= status < 400:
        return Refused(f"{message} (a redirect, which is not followed: has the project moved?)", status)

    wait_seconds = _stated_seconds(headers)
    # GitHub also reports its limits as 403, and too many new pull requests as 422.
    is_limit = status in (403, 422) and ("rate limit" in complaint.lower() or "too quickly" in complaint)
    if is_limit and wait_seconds is None:
        wait_seconds = _UNSTATED_LIMIT_SECONDS
    told_to_wait = status in (403, 422) and wait_seconds is not None
    if status >= 500 or status in _PASSING_STATUSES or told_to_wait:
        return TryLater(message, wait_seconds=max(0, wait_seconds or 0))
    return Refused(message, status)


def _stated_seconds(headers: Mapping[str, str]) -> float | None:
    """The wait that the headers ask for. A moment is measured on the forge's own clock, where it gives that."""
    now = _moment(headers.get("date", "")) or time.time()
    retry_after = headers.get("retry-after", "")
    if retry_after.isdecimal():
        return float(retry_after)
    retry_at = _moment(retry_after)
    if retry_at:
        return retry_at - now
    for prefix in ("x-ratelimit", "ratelimit"):  # GitHub's, and GitLab's
        reset = headers.get(f"{prefix}-reset", "")
        if headers.get(f"{prefix}-remaining") == "0" and reset.isdecimal():
            return float(reset) - now
    return None


def _moment(http_date: str) -> float | None:
    with suppress(ValueError):
        return parsedate_to_datetime(http_date).timestamp()
    return None


def _complaint(text: str) -> str:
    """The forge's own words. An answer that is not JSON is some proxy's web page, and says no more than its status."""
    try:
        answer = json.loads(text)
    except ValueError:
        return ""
    if not isinstance(answer, dict):
        return ""
    parts = [answer.get(name) for name in ("message", "error", "error_description", "errors")]
    return preview("; ".join(str(part) for part in parts if part), 300)
