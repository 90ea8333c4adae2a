"""Reading, never writing, the folders in which the CLIs keep their logins and settings."""

from collections.abc import Mapping
from pathlib import Path

from shunter_worker.backends.base import Credential

_SMALL_FILE_BYTES = 8 * 1024 * 1024


def home(env: Mapping[str, str], variable: str, default: str = "") -> Path:
    """The folder that `variable` names, else `default` under HOME."""
    if env.get(variable):
        return Path(env[variable])
    return Path(env.get("HOME") or Path.home(), default)


def read_small(path: Path) -> str:
    """The text of a file such as a CLI's settings. It is empty if the file cannot be read."""
    try:
        with path.open("rb") as file:
            return file.read(_SMALL_FILE_BYTES).decode(errors="replace")
    except OSError:
        return ""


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
