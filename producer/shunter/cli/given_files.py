"""From the entries of `--files`, or of a job file's cell, to the option `files`."""

from collections.abc import Iterator
from pathlib import Path

from shunter.errors import InvalidInput
from shunter.submission.files import MOST_FILES
from shunter.text import MOST_FILE_BYTES, read_bytes


def read_files(entries: list[str], folder: Path = Path()) -> dict[str, bytes]:
    """An entry is PATH or NAME=PATH, of a file or a whole folder. Paths are relative to `folder`."""
    files: dict[str, bytes] = {}
    for entry in entries:
        for name, path in _files_at(*_name_and_path(entry, folder)):
            if name in files:
                raise InvalidInput(f"Two files would be called {name}", hint="Give one another name, as NAME=PATH.")
            files[name] = read_bytes(path)
            if len(files) > MOST_FILES or sum(map(len, files.values())) > MOST_FILE_BYTES:
                raise InvalidInput(f"Too much to give a job: over {MOST_FILES} files or {MOST_FILE_BYTES:,} bytes")
    return files


def _name_and_path(entry: str, folder: Path) -> tuple[Path, Path]:
    """A path keeps its spelling, so that a prompt can use the same one, unless it leads out of the folder."""
    name, separator, source = entry.partition("=")
    if separator and not (folder / entry).exists():
        return Path(name), folder / Path(source).expanduser()
    path = Path(entry)
    if path.is_absolute() or ".." in path.parts:
        return Path(path.name), folder / path
    return path, folder / path


def _files_at(name: Path, path: Path) -> Iterator[tuple[str, Path]]:
    if not path.is_dir():
        yield name.as_posix(), path
        return
    for inner in sorted(path.iterdir()):
        if inner.is_symlink():
            raise InvalidInput(f"{inner} is a link, which is not followed", hint="Name the files one by one.")
        if inner.name != ".git":
            yield from _files_at(name / inner.name, inner)
