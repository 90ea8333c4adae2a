"""The services that hold pull requests. Each is a subclass of `Forge`, and all pass one conformance suite."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from shunter.settings.forge import ForgeSettings
from shunter_worker.publishing.errors import PublishFailed
from shunter_worker.publishing.forges.api import Api
from shunter_worker.publishing.forges.base import Forge, PullRequest
from shunter_worker.publishing.forges.gitea import Gitea
from shunter_worker.publishing.forges.github import GitHub
from shunter_worker.publishing.forges.gitlab import GitLab

__all__ = ["Forge", "PullRequest", "connect", "token_of"]

_FORGES: dict[str, type[Forge]] = {"gitea": Gitea, "github": GitHub, "gitlab": GitLab}


def token_of(settings: ForgeSettings) -> str:
    """The token in this worker's environment. Raises `PublishFailed` if there is none that a header can hold."""
    token = os.environ.get(settings.token_env, "").strip()
    hint = "Give the worker the forge's token in that variable, and restart it."
    if not token:
        raise PublishFailed(f"The forge's token is missing: {settings.token_env} is not set on the worker", hint=hint)
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise PublishFailed(f"{settings.token_env} holds characters that no token has", hint=hint)
    return token


@contextmanager
def connect(settings: ForgeSettings) -> Iterator[Forge]:
    """The forge that the settings describe. Nothing is sent until one of its methods is called."""
    forge_class = _FORGES[settings.type]
    with closing(Api(settings, forge_class.headers(token_of(settings)))) as api:
        yield forge_class(api, settings.project)
