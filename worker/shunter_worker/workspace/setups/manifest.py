"""What is known of a saved set-up, and moving its files out of one folder and into another."""

import filecmp
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel

from shunter_worker.workspace.checkout import Checkout
from shunter_worker.workspace.folders import Folder
from shunter_worker.workspace.setups import built, files, rewriting

# The two parts of a saved set-up.
_CHECKOUT = "checkout"
_HOME = "home"
_EXECUTABLE = 0o111


class Manifest(BaseModel):
    """Describes one saved set-up."""

    commit: str
    """The commit that it ran on."""
    output: str
    """The end of what it printed, with secrets masked."""
    warnings: list[str]
    """For every job that uses it."""
    made: list[str]
    """The topmost paths that it added to the checkout."""
    executables: list[str]
    """The tracked files that it made executable, as npm does with the programs of a workspace."""
    folder_names: list[rewriting.Mentions]
    """Where it recorded the folder that it ran in."""
    has_project_copy: bool
    """It installed a copy of the repository's own code, so it is right for no other commit or patch."""
    copied_code: dict[str, str]
    """The source files that it holds copies of, each with its version. It is right only while they stay the same."""
    built_code: list[str]
    """The code and programs that it made in the checkout. Nothing shows which source files went into them."""
    sources: dict[str, str]
    """The version of each source file that it ran on. Empty if it built nothing."""
    fingerprint: str
    """Of its files, to tell whether anything has touched them."""


def take_out(folder: Folder, made: Sequence[str], target: Path) -> None:
    """Move what a set-up made in the folder's checkout, and its home, to `target`."""
    (target / _CHECKOUT).mkdir(parents=True)
    for path in made:
        (target / _CHECKOUT / path).parent.mkdir(parents=True, exist_ok=True)
        files.move_in(folder.cwd / path, target / _CHECKOUT / path)
    if files.is_folder(folder.home):
        files.move_in(folder.home, target / _HOME)
    (target / _HOME).mkdir(exist_ok=True)


def put_in(copy: Path, manifest: Manifest, folder: Folder) -> None:
    """Move a copy of a saved set-up into the folder's checkout and home. The commit's own files are never replaced."""
    rewriting.replace(copy, zip(manifest.folder_names, random_parts(folder), strict=True))
    for made in manifest.made:
        path = made
        for mentions, new in zip(manifest.folder_names, random_parts(folder), strict=True):
            path = path.replace(mentions.text, new)
        parent = (folder.cwd / path).parent
        if parent.is_dir() and parent.resolve() == parent:  # this commit may lack it, or have a link there
            files.move_in(copy / _CHECKOUT / path, folder.cwd / path)
    files.move_in(copy / _HOME, folder.home)
    for path in manifest.executables:
        if files.is_file_in(folder.cwd, path):
            (folder.cwd / path).chmod((folder.cwd / path).stat().st_mode | _EXECUTABLE)


def tracked_changes(checkout: Checkout) -> tuple[list[str], list[str]]:
    """The tracked files that a set-up has only made executable, and those that it has changed in other ways."""
    changed = checkout.collector.rewritten_files()
    regular = [checkout.path / path for path in changed if files.is_file_in(checkout.path, path)]
    modes = {path: path.stat().st_mode for path in regular}
    for path, mode in modes.items():
        path.chmod(mode & ~_EXECUTABLE)
    still_changed = set(checkout.collector.rewritten_files())
    for path, mode in modes.items():
        path.chmod(mode)  # something that set-up made may be a hard link to it
    executables = [path for path in changed if path not in still_changed]
    return executables, [path for path in changed if path in still_changed]


def random_parts(folder: Folder) -> list[str]:
    """All that differs between the paths of two folders: the worker's number and the folder's own."""
    return [path.name.rpartition("-")[2] for path in (folder.cwd.parent, folder.cwd)]


def blank_secrets(saved: Path, secrets: Mapping[str, str]) -> dict[str, list[str]]:
    """Overwrite each secret, which `secrets` maps to its variable. Returns the files that held each variable's."""
    if not secrets:
        return {}
    found = rewriting.find(saved, secrets)
    rewriting.replace(saved, [(mentions, "x" * len(mentions.text.encode())) for mentions in found])
    places: dict[str, list[str]] = {}
    for mentions in found:
        for path in [*mentions.files, *mentions.links, *mentions.names]:
            part, _, rest = path.partition("/")
            places.setdefault(secrets[mentions.text], []).append(f"~/{rest}" if part == _HOME else rest)
    return places


def built_in(saved: Path) -> list[str]:
    """The saved set-up's `built_code`."""
    return built.built_code(saved / _CHECKOUT)


def has_project_copy(saved: Path, checkout: Path) -> bool:
    """Whether a Python installer has recorded a plain, not editable, install from the checkout (PEP 610)."""
    for path, item in files.walk(saved):
        if path.endswith(".dist-info/direct_url.json") and item.is_file(follow_symlinks=False):
            with suppress(OSError, ValueError, LookupError, AttributeError, TypeError):
                origin = json.loads(Path(item.path).read_bytes())
                is_ours = Path(unquote(urlsplit(origin["url"]).path)).is_relative_to(checkout)
                if is_ours and not origin["dir_info"].get("editable"):
                    return True
    return False


def copied_among(paths: Iterable[str], checkout: Path, saved: Path) -> set[str]:
    """Those of the checkout's files that the saved set-up has too, under the same name and with the same bytes."""
    paths_by_name: dict[str, list[str]] = {}
    for path in paths:
        paths_by_name.setdefault(os.path.basename(path), []).append(path)

    copied = set()
    for _, item in files.walk(saved):
        # Empty files are all alike, so they show nothing.
        if item.name not in paths_by_name or not item.is_file(follow_symlinks=False) or not item.stat().st_size:
            continue
        for path in paths_by_name[item.name]:
            if _is_same_file(checkout, path, item):
                copied.add(path)
    return copied


def _is_same_file(checkout: Path, path: str, copy: os.DirEntry[str]) -> bool:
    with suppress(OSError):  # set-up may have removed it
        if (checkout / path).lstat().st_size == copy.stat().st_size and files.is_file_in(checkout, path):
            return filecmp.cmp(checkout / path, copy, shallow=False)
    return False
