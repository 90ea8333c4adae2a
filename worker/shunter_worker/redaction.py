"""Keeps secrets out of logs and stored records."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self
from urllib.parse import unquote

from shunter.settings.sections import Settings
from shunter_worker import environment

MASK = "[redacted]"
_SHORTEST_SECRET_CHARS = 8  # masking anything shorter would mangle ordinary words
_SHORTEST_TOKEN_CHARS = 20  # a user name this long, with no password, is taken for a token
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS|PASSWORD|PASSWD|CREDENTIALS?|AUTH|HEADERS|_PAT)(_|$)", re.IGNORECASE)
_SUSPECT_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)  # as in API_KEYS, but also in MONKEY
_URL_LOGIN = re.compile(r"://([^/@\s:]{0,200}):?([^/@\s]{0,500})@")
# The shapes of keys from OpenAI, Anthropic, Google, GitHub, GitLab, Slack and AWS; a JWT; any bearer token.
_LOOKS_SECRET = re.compile(
    r"\b(?:sk-[\w-]{20,}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{20,}|AKIA[A-Z0-9]{16}|eyJ[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]+)"
    r"|(?<=Bearer )[\w.~+/=-]{16,}",
    re.ASCII,
)
_URL_PASSWORD = re.compile(r"(://[^/@\s:]{0,200}:)[^/@\s]{1,500}(?=@)")


class Redactor:
    """Replaces secrets with `MASK`.

    `secrets` are masked everywhere. `suspects` may well be ordinary values, so only `mask_all` hides them.
    """

    def __init__(self, secrets: Iterable[str], suspects: Iterable[str] = ()) -> None:
        self._secrets = _spellings(secrets)
        self._suspects = _spellings(suspects)
        self._encoded = [secret.encode(errors="surrogateescape") for secret in self._secrets]
        self.longest_secret_bytes = max(map(len, self._encoded), default=0)
        """How much a reader of a stream must hold back, so as not to cut a secret in two."""

    @classmethod
    def of(cls, settings: Settings, source: Mapping[str, str]) -> Self:
        """For every secret that the settings hold, or pass to an agent."""
        return cls(_secrets(settings, source), _suspects(settings, source))

    def mask_known(self, text: str) -> str:
        """Masks this worker's own secrets and nothing else. For answers and patches, which must stay exact."""
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def mask_known_in_bytes(self, data: bytes) -> bytes:
        """`mask_known`, for output that is not decoded yet."""
        for secret in self._encoded:
            data = data.replace(secret, MASK.encode())
        return data

    def mask_known_in_json(self, value: Any) -> Any:
        """`mask_known`, for every string in a JSON value, keys included."""
        if isinstance(value, dict):
            return {self.mask_known(name): self.mask_known_in_json(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.mask_known_in_json(item) for item in value]
        if isinstance(value, str):
            return self.mask_known(value)
        return value

    def mask_all(self, text: str) -> str:
        """Also masks whatever looks like a key or a password. For logs and messages."""
        text = self.mask_known(text)
        for suspect in self._suspects:
            text = text.replace(suspect, MASK)
        if "…" in text:  # a preview may end in the middle of a secret
            for secret in self._secrets:
                text = re.sub(re.escape(secret[:_SHORTEST_SECRET_CHARS]) + r"\S{0,200}…", MASK + "…", text)
        text = _LOOKS_SECRET.sub(MASK, text)
        if "://" in text:
            text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
        return text


def _spellings(secrets: Iterable[str]) -> list[str]:
    """Each way in which the secrets may be printed. The longest comes first, as one may hold another."""
    spellings = set()
    for secret in secrets:
        for part in (secret, *secret.splitlines()):  # output is masked a line at a time
            if len(part) >= _SHORTEST_SECRET_CHARS:
                spellings.add(part)
                spellings.add(json.dumps(part)[1:-1])  # as it appears inside a CLI's JSON events
    return sorted(spellings, key=len, reverse=True)


def _suspects(settings: Settings, source: Mapping[str, str]) -> Iterator[str]:
    for name, value in _passed_variables(settings, source):
        already_known = _SECRET_NAME.search(name)
        is_number = value.isdigit()  # such as a limit on tokens
        if _SUSPECT_NAME.search(name) and not (already_known or is_number or _is_path(value)):
            yield value


def _is_path(value: str) -> bool:
    """The path of a key file is no secret itself."""
    return value.startswith("/")


def _secrets(settings: Settings, source: Mapping[str, str]) -> Iterator[str]:
    for name, value in _passed_variables(settings, source):
        if _SECRET_NAME.search(name) and not _is_path(value):
            yield value
        yield from _secrets_in_urls(value)

    own_secrets = [settings.api_token, settings.flower_auth, settings.webhooks.secret]
    own_secrets += [caller.token for caller in settings.tokens.values()]
    for secret in own_secrets:
        if secret:
            yield secret.get_secret_value()

    for repo in settings.repos.values():
        yield from _secrets_in_urls(repo.url)
    if settings.redis_url:
        yield from _secrets_in_urls(settings.redis_url.get_secret_value())


def _passed_variables(settings: Settings, source: Mapping[str, str]) -> set[tuple[str, str]]:
    """The name and value of each variable that some agent or verify command is given."""
    variables: set[tuple[str, str]] = set()
    for backend in settings.backends.values():
        variables.update(environment.for_backend(backend, source).items())
    for repo in settings.repos.values():
        variables.update(environment.inherited(source, repo.verify_pass_env).items())
    return variables


def _secrets_in_urls(text: str) -> Iterator[str]:
    for user, password in _URL_LOGIN.findall(text):
        if password:
            yield from (password, unquote(password))
        elif len(user) >= _SHORTEST_TOKEN_CHARS:
            yield from (user, unquote(user))
