"""Reading, never writing, the folders in which the CLIs keep their logins and sessions."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from shunter_worker.backends.base import Credential
from shunter_worker.backends.reading.buffers import Lines, Value

_LINE_BYTES = 8 * 1024 * 1024


def home(env: Mapping[str, str], variable: str, default: str = "") -> Path:
    """The folder that `variable` names, else `default` under HOME."""
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home(), default))


def read_small(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file.read(_LINE_BYTES).decode(errors="replace")
    except OSError:
        return ""


def key_or_login(key: str | None, login: str | None, advice: str) -> Credential:
    """The usual order: a key in the environment is billed even where there is a login."""
    if key:
        warning = f"{key} is billed instead of {login}." if login else None
        return Credential(f"the key in {key}", found=True, warning=warning)
    return Credential(login, found=True) if login else Credential(f"no key or login found: {advice}", found=False)


class SessionFile:
    """Follows a CLI's own JSON Lines record of a session, which holds what its output leaves out."""

    def __init__(self, path: Path, holding: bytes) -> None:
        self._path = path
        self._offset = 0
        self._lines = Lines(rb"\{", holding, _LINE_BYTES)

    def new_records(self) -> Iterator[Value]:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                while data := file.read(1024 * 1024):
                    self._offset += len(data)
                    yield from (Value.parse(line) for line in self._lines.add(data) if line)
        except OSError:
            return
