"""What a CLI needs in a sandbox. Its adapter declares it, so the sandbox knows no CLI by name."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from shunter.settings.hosts import GATEWAY_PORT, split_host
from shunter_worker.process import remove_tree

GATEWAY_URL = f"http://127.0.0.1:{GATEWAY_PORT}"


class UnusableSettings(Exception):
    """The CLI's own settings cannot be carried into a sandbox."""


@dataclass(frozen=True)
class Provider:
    """An API that the CLI calls by way of the gateway, so that its key can stay outside."""

    url: str = field(repr=False)
    """The real base URL. It may be private, and may hold a login."""
    paths: str
    """A regular expression for the paths below that URL that call a model. No other path is given a key."""
    key_headers: tuple[str, ...]
    """The headers, in lower case, in which the CLI may send a key."""
    keys: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Each real key, by the name of the variable that holds its stand-in inside."""

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            split_host(parts.netloc.rpartition("@")[2])
        except ValueError:
            raise UnusableSettings("its base URL has no valid host") from None
        if parts.scheme not in ("http", "https"):
            raise UnusableSettings("its base URL must start with http:// or https://")
        for variable, key in self.keys.items():
            if not (key.isascii() and key.strip().isprintable()):
                raise UnusableSettings(f"{variable} has characters that no header can hold")

    @property
    def inner_url(self) -> str:
        """The base URL that the CLI is given."""
        return GATEWAY_URL + urlsplit(self.url).path.rstrip("/")


@dataclass(frozen=True)
class Needs:
    """Paths in the private home are relative to it. A file or a folder that the host lacks is passed over."""

    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The whole environment for the run, with stand-ins for keys, and no variable that names the real home."""
    command: tuple[str, ...] | None = field(default=None, repr=False)
    """The backend's command, if it must differ inside, such as by an argument that names the provider."""
    provider: Provider | None = None
    """None if the CLI reaches its provider by itself, as it does with a subscription login."""
    hosts: tuple[str, ...] = ()
    """The provider's own hosts, written as in settings."""
    unneeded_hosts: tuple[str, ...] = ()
    """Hosts that the CLI calls unasked, such as for telemetry. Refusing them is not worth a warning."""
    written: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Files for the private home, such as the user's settings without their keys."""
    copied: Mapping[str, Path] = field(default_factory=dict)
    """Small files and folders for the private home, such as the user's policies and instructions."""
    shown: Mapping[str, Path] = field(default_factory=dict)
    """Folders that may be large, such as skills. They are mounted read-only in the private home."""
    logins: Mapping[str, Path] = field(default_factory=dict)
    """Mounted writable in the private home. A refresh token works once, so a copy would log the user out."""
    system_paths: tuple[Path, ...] = ()
    """Mounted read-only where they are, such as an administrator's settings."""

    def fill_home(self, home: Path) -> None:
        """Makes the CLI's part of the home afresh: what ran there before may have left links to the host's files."""
        home.mkdir(exist_ok=True)
        for name in (*self.written, *self.copied, *self.shown, *self.logins):
            remove_tree(home / Path(name).parts[0])
        for name, source in self.copied.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, home / name, ignore_dangling_symlinks=True, dirs_exist_ok=True)
            elif source.is_file():
                shutil.copyfile(source, home / name)
        for name, text in self.written.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text, encoding="utf-8", errors="replace")


def stand_in(variable: str) -> str:
    """What the variable holds inside, in place of its key. It is no secret, and is useless anywhere else."""
    return f"(gateway:{variable})"


def take_keys(env: dict[str, str], variables: Iterable[str]) -> dict[str, str]:
    """Puts stand-ins in those of the variables that are set, and returns their real values."""
    keys = {variable: env[variable] for variable in variables if env.get(variable)}
    env.update({variable: stand_in(variable) for variable in keys})
    return keys


def entries_of(folder: Path, inner_folder: str, *names: str) -> dict[str, Path]:
    """For `Needs`: these entries of a CLI's real folder, by their places in the private home."""
    return {f"{inner_folder}/{name}": (folder / name).absolute() for name in names}
