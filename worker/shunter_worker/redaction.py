"""Keeps secrets out of logs and stored records."""

import base64
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self
from urllib.parse import unquote

from shunter.settings.repos import RepoSettings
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
_WORD_OR_NUMBER = re.compile(r"[A-Za-z]{,15}|[\d.]+")
# How the end of a text looks while one of those shapes, or a URL's password, is still being printed.
_KEY_STARTS = (
    *(b"sk-", b"AIza", b"ya29.", b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"github_pat_", b"glpat-"),
    *(b"xox", b"AKIA", b"eyJ", b"Bearer "),
)
_UNFINISHED_KEY = re.compile(rb"(?:\b(?:%b)|:/)\S{0,4000}\Z|:\Z" % b"|".join(map(re.escape, _KEY_STARTS)))
_COMMON_LINE = re.compile(r"-----(BEGIN|END) [A-Z ]+-----")
_URL_PASSWORD = re.compile(r"(://[^/@\s:]{0,200}:)[^/@\s]{1,500}(?=@)")
_NOT_ALPHANUMERIC = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())


class Redactor:
    """Replaces secrets with `MASK`.

    `secrets` are masked in any text. `suspects` may well be ordinary values, so only `mask_all` hides them.
    `names` says which variable or setting holds each secret.
    """

    def __init__(
        self, secrets: Iterable[str], suspects: Iterable[str] = (), names: Mapping[str, str] | None = None
    ) -> None:
        self.names_by_spelling = _names_by_spelling(names or {})
        """What to look for in a patch, which is never masked, and what to call each find."""
        self._secrets = _spellings(secrets)
        self._suspects = _spellings(suspects)
        self._encoded = [secret.encode(errors="surrogateescape") for secret in self._secrets]
        self.longest_secret_bytes = max(map(len, self._encoded), default=0)
        """How much a reader of a stream must hold back, so as not to cut a secret in two."""

    @classmethod
    def of(cls, settings: Settings, source: Mapping[str, str]) -> Self:
        """For every secret that the settings hold, or pass to an agent."""
        names = {secret: name for name, secret in _secrets(settings, source)}
        return cls(names.keys(), _suspects(settings, source), names)

    def including(self, names: Mapping[str, str]) -> Self:
        """One that also knows these secrets, as `found_in` gave them on another worker."""
        return type(self)([*self._secrets, *names], self._suspects, {**self.names_by_spelling, **names})

    def found_in(self, contents: Sequence[bytes]) -> dict[str, str]:
        """The name of each secret that any of these holds, by its spelling."""
        found = {}
        for spelling, name in self.names_by_spelling.items():
            encoded = spelling.encode(errors="surrogateescape")
            if any(encoded in content for content in contents):
                found[spelling] = name
        return found

    def mask_known(self, text: str) -> str:
        """Masks this worker's own secrets and nothing else. For answers, which must stay exact."""
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def mask_known_in_bytes(self, data: bytes) -> bytes:
        """`mask_known`, for output that is not decoded yet."""
        for secret in self._encoded:
            data = data.replace(secret, MASK.encode())
        return data

    def start_of_unfinished_secret(self, data: bytes) -> int:
        """From where on the data could, with more to come, turn out to be a secret. Its length, if nowhere."""
        found = _UNFINISHED_KEY.search(data)
        start = found.start() if found else len(data)
        suspects = [suspect.encode(errors="surrogateescape") for suspect in self._suspects]
        for secret in (*self._encoded, *suspects, *_KEY_STARTS):
            for place in range(max(0, len(data) - len(secret) + 1), start):
                if secret.startswith(data[place:]):
                    start = place
                    break
        return start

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


def found_in_base64(content: bytes, secrets: Iterable[str]) -> list[str]:
    """Those of the secrets that the content has in base64, even as part of a longer text.

    Only letters and digits are compared. So it may be in either alphabet, wrapped, or split into quoted strings.
    """
    letters = _alphanumerics(content)
    return [secret for secret in secrets if any(_alphanumerics(form) in letters for form in base64_forms(secret))]


def _alphanumerics(content: bytes) -> bytes:
    return content.translate(None, delete=_NOT_ALPHANUMERIC)


def base64_forms(secret: str) -> list[bytes]:
    """The letters that stand for it alone, for each of the three places in a group of bytes at which it may start."""
    forms = []
    for offset in range(3):
        shifted = bytes(offset) + secret.encode(errors="surrogateescape")
        # A letter holds 6 bits, and one at either end may share them with a neighbouring byte.
        forms.append(base64.b64encode(shifted)[math.ceil(offset * 8 / 6) : len(shifted) * 8 // 6])
    return forms


def setup_secrets(repo: RepoSettings, source: Mapping[str, str]) -> dict[str, str]:
    """The secrets that a repository's set-up is given, in each spelling, with the name of the variable for each."""
    return _names_by_spelling({secret: name for name, secret in _setup_secrets(repo, source)})


def _setup_secrets(repo: RepoSettings, source: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    return _carried_secrets({name: source.get(name, "") for name in repo.setup_pass_env})


def _carried_secrets(values: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """These are there to carry secrets, so a value counts whatever its name, unless it is plainly none."""
    for name, value in values.items():
        for secret in _secrets_in_urls(value):
            yield name, secret
        is_ordinary = "://" in value or _WORD_OR_NUMBER.fullmatch(value)
        if not _is_path(value) and (_SECRET_NAME.search(name) or not is_ordinary):
            yield name, value


def _spellings(secrets: Iterable[str]) -> list[str]:
    """Each way in which the secrets may be printed. The longest comes first, as one may hold another."""
    spellings = set()
    for secret in secrets:
        for part in (secret, *secret.splitlines()):  # output is masked a line at a time
            if len(part) >= _SHORTEST_SECRET_CHARS:
                spellings.add(part)
                spellings.add(json.dumps(part)[1:-1])  # as it appears inside a CLI's JSON events
    return sorted(spellings, key=len, reverse=True)


def _names_by_spelling(names: Mapping[str, str]) -> dict[str, str]:
    """A secret of several lines is found by any one of them, except those that every key file has."""
    found = {}
    for secret, name in names.items():
        for spelling in _spellings([secret]):
            if "\n" not in spelling and not _COMMON_LINE.fullmatch(spelling):
                found[spelling] = name
    return found


def _suspects(settings: Settings, source: Mapping[str, str]) -> Iterator[str]:
    for name, value in _passed_variables(settings, source):
        already_known = _SECRET_NAME.search(name)
        is_number = value.isdigit()  # such as a limit on tokens
        if _SUSPECT_NAME.search(name) and not (already_known or is_number or _is_path(value)):
            yield value


def _is_path(value: str) -> bool:
    """The path of a key file is no secret itself."""
    return value.startswith("/")


def _secrets(settings: Settings, source: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The name of each variable or setting that holds a secret, and that secret."""
    urls = [(f"repos.{name}.url", repo.url) for name, repo in settings.repos.items()]
    if settings.redis_url:
        urls.append(("redis_url", settings.redis_url.get_secret_value()))
    for url in settings.notify.urls:
        yield "notify.urls", url.get_secret_value()
        urls.append(("notify.urls", url.get_secret_value()))
    variables = sorted(_passed_variables(settings, source))
    for name, text in [*urls, *variables]:
        for secret in _secrets_in_urls(text):
            yield name, secret

    own_secrets = {
        "api_token": settings.api_token,
        "flower_auth": settings.flower_auth,
        "webhooks.secret": settings.webhooks.secret,
        **{f"tokens.{name}.token": caller.token for name, caller in settings.tokens.items()},
    }
    for option, option_value in settings.archive.options.items():
        if _SECRET_NAME.search(option):
            own_secrets[f"archive.options.{option}"] = option_value
    for name, setting in own_secrets.items():
        if setting:
            yield name, setting.get_secret_value()

    for repo in settings.repos.values():
        if repo.forge and source.get(repo.forge.token_env):
            yield repo.forge.token_env, source[repo.forge.token_env].strip()

    for name, value in variables:
        if _SECRET_NAME.search(name) and not _is_path(value):
            yield name, value
    for repo in settings.repos.values():
        yield from _setup_secrets(repo, source)
    for backend in settings.backends.values():
        for server in backend.mcp_servers.values():
            yield from _carried_secrets(server.variables(source))
            # Of "Bearer TOKEN", the token may be printed alone.
            headers = {name: value.rpartition(" ")[2] for name, value in server.all_headers(source).items()}
            yield from _carried_secrets(headers)


def _passed_variables(settings: Settings, source: Mapping[str, str]) -> set[tuple[str, str]]:
    """The name and value of each variable that some agent or verify command is given."""
    variables: set[tuple[str, str]] = set()
    for backend in settings.backends.values():
        variables.update(environment.for_backend(backend, source).items())
    for repo in settings.repos.values():
        variables.update(environment.inherited(source, repo.verify_pass_env).items())
        variables.update(repo.env.items())
    return variables


def _secrets_in_urls(text: str) -> Iterator[str]:
    for user, password in _URL_LOGIN.findall(text):
        if password:
            yield from (password, unquote(password))
        elif len(user) >= _SHORTEST_TOKEN_CHARS:
            yield from (user, unquote(user))
