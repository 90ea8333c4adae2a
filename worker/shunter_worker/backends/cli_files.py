"""Reading, never writing, the folders in which the CLIs keep their logins and settings."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shunter_worker.backends.base import Credential
from shunter_worker.sandbox.needs import UnusableSettings

_SMALL_FILE_BYTES = 8 * 1024 * 1024
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def home(env: Mapping[str, str], variable: str, default: str = "") -> Path:
    """The folder that `variable` names, else `default` under HOME."""
    if env.get(variable):
        return Path(env[variable])
    return Path(env.get("HOME") or Path.home(), default)


def read_small(path: Path) -> str:
    """The text of a file such as a CLI's settings. It is empty if the file cannot be read."""
    try:
        with open(path, "rb", opener=_open_without_waiting) as file:
            return (file.read(_SMALL_FILE_BYTES) or b"").decode(errors="replace")
    except OSError:
        return ""


def _open_without_waiting(path: str, flags: int) -> int:
    """An agent can put a pipe in the place of a file in its home."""
    return os.open(path, flags | os.O_NONBLOCK)


def read_json_settings(path: Path) -> dict[str, Any]:
    """A CLI's settings, which may hold comments. To pass over a broken file would drop the user's restrictions."""
    text = _STRING_OR_COMMENT.sub(r"\1", read_small(path).removeprefix("\ufeff"))
    try:
        settings = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise UnusableSettings(f"{path} is not valid JSON: {error}") from None
    if not isinstance(settings, dict):
        raise UnusableSettings(f"{path} does not hold an object")
    return settings


def login_in(path: Path) -> str | None:
    """A description of the login that the file holds, or None if there is no such file."""
    if path.is_file():
        return f"the login in {path}"
    return None


def if_set(variable: str, env: Mapping[str, str]) -> str | None:
    """The variable's name, if it has a value."""
    if env.get(variable):
        return variable
    return None


def key_or_login(key_variable: str | None, login: str | None, advice: str) -> Credential:
    """The usual order: a key in the environment is billed even where there is a login."""
    if key_variable and login:
        warning = f"{key_variable} is billed instead of {login}."
        return Credential(f"the key in {key_variable}", found=True, warning=warning)
    if key_variable:
        return Credential(f"the key in {key_variable}", found=True)
    if login:
        return Credential(login, found=True)
    return Credential(f"no key or login found: {advice}", found=False)
