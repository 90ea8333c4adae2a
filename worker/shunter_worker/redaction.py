"""Keeps secrets out of logs and stored records."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self
from urllib.parse import unquote

from shunter.settings.sections import Settings
from shunter_worker import environment

MASK = "[redacted]"
_SHORTEST = 8  # masking anything shorter would mangle ordinary words
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS|PASSWORD|PASSWD|CREDENTIALS?|AUTH|HEADERS|_PAT)(_|$)", re.IGNORECASE)
_URL_LOGIN = re.compile(r"://([^/@\s:]{0,200}):?([^/@\s]{0,500})@")
_LOOKS_SECRET = re.compile(
    r"\b(?:sk-[\w-]{20,}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{20,}|AKIA[A-Z0-9]{16}|eyJ[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]+)"
    r"|(?<=Bearer )[\w.~+/=-]{16,}",
    re.ASCII,
)
_URL_PASSWORD = re.compile(r"(://[^/@\s:]{0,200}:)[^/@\s]{1,500}(?=@)")


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {
            spelling
            for secret in secrets
            for part in (secret, *secret.splitlines())
            for spelling in (part, json.dumps(part)[1:-1])
            if len(part) >= _SHORTEST
        }
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._encoded = [secret.encode(errors="surrogateescape") for secret in self._secrets]
        self.longest_secret_bytes = max(map(len, self._encoded), default=0)

    @classmethod
    def of(cls, settings: Settings, source: Mapping[str, str]) -> Self:
        """For every secret that the settings hold, or pass to an agent."""
        return cls(_secrets(settings, source))

    def mask_known(self, text: str) -> str:
        """Masks this worker's own secrets and nothing else. For answers and patches, which must stay exact."""
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def mask_known_in_bytes(self, data: bytes) -> bytes:
        for secret in self._encoded:
            data = data.replace(secret, MASK.encode())
        return data

    def mask_known_in_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.mask_known(name): self.mask_known_in_json(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.mask_known_in_json(item) for item in value]
        return self.mask_known(value) if isinstance(value, str) else value

    def mask_all(self, text: str) -> str:
        """Also masks whatever looks like a key or a password. For logs and messages."""
        text = self.mask_known(text)
        if "…" in text:  # a preview may end in the middle of a secret
            for secret in self._secrets:
                text = re.sub(re.escape(secret[:_SHORTEST]) + r"\S{0,200}…", MASK + "…", text)
        text = _LOOKS_SECRET.sub(MASK, text)
        return _URL_PASSWORD.sub(rf"\1{MASK}", text) if "://" in text else text


def _secrets(settings: Settings, source: Mapping[str, str]) -> Iterator[str]:
    environments = [environment.for_backend(backend, source) for backend in settings.backends.values()]
    environments += [environment.inherited(source, repo.verify_pass_env) for repo in settings.repos.values()]
    urls = [repo.url for repo in settings.repos.values()]
    for name, value in {pair for variables in environments for pair in variables.items()}:
        if _SECRET_NAME.search(name) and not value.startswith("/"):
            yield value
        urls.append(value)
    own = (
        settings.api_token,
        settings.flower_auth,
        settings.webhooks.secret,
        *(t.token for t in settings.tokens.values()),
    )
    yield from (secret.get_secret_value() for secret in own if secret)
    if settings.redis_url:
        urls.append(settings.redis_url.get_secret_value())
    for url in urls:
        for user, password in _URL_LOGIN.findall(url):
            secret = password or (user if len(user) >= 20 else "")  # a token may stand as the user name
            yield from (secret, unquote(secret))
