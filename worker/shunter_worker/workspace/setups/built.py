"""The programs that a set-up built in the checkout, apart from installed packages, and which of them may be old."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path, PurePath

from shunter_worker.workspace.changes.by_products import holds_installed_packages
from shunter_worker.workspace.setups import files


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


# Source files, by what may be built from one: any code, a script of these same kinds, or a file that has its name.
_COMPILED = _suffixes("pyx pxd pxi go rs c h cc cpp cxx hh hpp hxx cu f90 java kt scala cs swift proto")
_BUNDLED = _suffixes("js mjs cjs jsx ts mts cts tsx vue svelte sh")
_INTERPRETED = _suffixes("py rb php pm lua")

SOURCES = tuple(f"*{suffix}" for suffix in sorted(_COMPILED | _BUNDLED | _INTERPRETED))
"""What tests may run a copy or a build of. Other files that set-up reads, such as a lock file, are `setup_inputs`."""

_CODE_SUFFIXES = _COMPILED | _BUNDLED | _INTERPRETED | _suffixes("o a so dylib dll node class jar wasm")
_VERSION_STEMS = ("version", "_version")  # an editable install writes such a file from git's tags


def built_code(made: Path) -> list[str]:
    """The code and programs among what a set-up added to a checkout, outside installed packages and git's hooks."""

    def enter(path: str) -> bool:
        return os.path.basename(path) not in (".git", ".husky") and not holds_installed_packages(made, path)

    if holds_installed_packages(made, ""):
        return []
    return [path for path, item in files.walk(made, enter) if _is_code(item)]


def outdated_by(changed_sources: Iterable[str], builds: Iterable[str]) -> list[str]:
    """Those of the builds that one of these source files may have gone into, to judge by their names."""
    sources = [PurePath(path) for path in changed_sources]
    if not sources:
        return []
    suffixes = {source.suffix for source in sources}
    modules = {_module(source) for source in sources}

    def may_be_old(build: PurePath) -> bool:
        if suffixes & _COMPILED or build.suffix not in _CODE_SUFFIXES:  # a program may be made of anything
            return True
        if suffixes & _BUNDLED and build.suffix in _BUNDLED:
            return True
        return _module(build) in modules  # as mypyc makes calc.cpython-313.so of calc.py

    return [path for path in builds if may_be_old(PurePath(path))]


def _module(path: PurePath) -> str:
    return path.name.partition(".")[0]


def _is_code(item: os.DirEntry[str]) -> bool:
    name = PurePath(item.name)
    if not item.is_file(follow_symlinks=False) or name.stem in _VERSION_STEMS:
        return False
    return name.suffix in _CODE_SUFFIXES or bool(item.stat().st_mode & stat.S_IXUSR)
