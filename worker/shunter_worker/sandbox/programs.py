"""Finding what a program needs of the host, wherever it is installed."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

_MOST_LINKS = 40  # as in the kernel
_MOST_INTERPRETERS = 4
_FIRST_LINE_BYTES = 256
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg")
_TAKES_A_SCRIPT = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|bun|ruby|perl")


def paths_for(argv: Sequence[str], search_path: str) -> list[Path]:
    """The command's program, the links that lead to it, its installation, its interpreter's, and its script."""
    paths = list(_program_paths(argv[0], search_path, _MOST_INTERPRETERS))
    if _TAKES_A_SCRIPT.fullmatch(os.path.basename(argv[0])):
        script = next((argument for argument in argv[1:] if not argument.startswith("-")), "")
        if os.path.isabs(script) and os.path.isfile(script):
            paths += _installed_at(Path(script))
    return paths


def _program_paths(name: str, search_path: str, interpreters_left: int) -> Iterator[Path]:
    found = shutil.which(name, path=search_path)
    if found is None or not os.path.isabs(found):  # a relative one is in the checkout
        return
    yield from _installed_at(Path(found))
    if interpreters_left:
        for interpreter in _interpreters(Path(found)):
            yield from _program_paths(interpreter, search_path, interpreters_left - 1)


def _installed_at(path: Path) -> Iterator[Path]:
    for _ in range(_MOST_LINKS):
        yield path
        yield from _installation(path)
        if not path.is_symlink():
            return
        path = link_target(path)


def link_target(link: Path) -> Path:
    """The next path on the way from a link to its file."""
    return Path(os.path.normpath(link.parent.resolve() / link.readlink()))


def _installation(program: Path) -> list[Path]:
    """The folders that it loads its code from: npm's packages, or the parts of a prefix such as a virtualenv."""
    for folder in reversed(program.parents):
        if folder.name == "node_modules":
            return [folder]
    prefix = program.parent.parent
    if program.parent.name != "bin" or not (prefix / "lib").is_dir():
        return []
    if prefix.name == ".local" or prefix == Path.home():  # the user's data is in its other parts
        return [prefix / "lib"]
    return [prefix / part for part in _PREFIX_PARTS if (prefix / part).exists()]


def _interpreters(script: Path) -> list[str]:
    """What its #! line runs. With `env`, that is two programs."""
    try:
        with script.open("rb") as file:
            line = os.fsdecode(file.readline(_FIRST_LINE_BYTES))
    except OSError:
        return []
    if not line.startswith("#!") or "\0" in line:
        return []
    words = [word for word in line[2:].split() if not word.startswith("-") and "=" not in word]
    if words and os.path.basename(words[0]) == "env":
        return words[:2]
    return words[:1]
