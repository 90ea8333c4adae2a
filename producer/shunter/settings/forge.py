"""`forge` under `[repos.NAME]`: the service on which a repository's pull requests are opened."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _check_api_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[\s@?#]", url):
        raise ValueError("must be an http:// or https:// address with no login and no query")
    _ = parts.port  # raises if it is no port
    return url.rstrip("/")


def _check_project(project: str) -> str:
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)+", project, re.ASCII) or ".." in project.split("/"):
        raise ValueError("must be the repository's path on the forge, such as acme/billing")
    return project


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("must be the name of an environment variable, not the token itself")
    return name


class ForgeSettings(BaseModel):
    """Where the forge's API is, and how a worker logs in to it."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    type: Literal["gitea", "github", "gitlab"]
    """Which API it speaks."""
    api_url: Annotated[str, AfterValidator(_check_api_url)]
    """The root of that API, such as `https://git.example.com/api/v1`."""
    project: Annotated[str, AfterValidator(_check_project)]
    """The repository's path there: `OWNER/NAME`, or on GitLab also `GROUP/SUBGROUP/NAME`."""
    token_env: Annotated[str, AfterValidator(_check_variable)]
    """The worker's variable that holds the token. Over HTTP, git also uses it to fetch from and push to the forge."""
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 30
    """How long the API may be silent before a call is given up, to be made again later."""
