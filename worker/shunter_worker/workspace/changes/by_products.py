"""Telling what tools leave behind from what an agent wrote. Only new paths are ever judged."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

from shunter_worker.workspace.changes.reader import TreeReader

# In each list, a name stands for a file or a whole folder at any depth, and * for any part of one name.
# Names that are as often a project's own, such as build, dist, vendor, env and *.log, are not here.
_INSTALLED = """
    node_modules bower_components jspm_packages .pnpm-store .yarn/cache .yarn/unplugged .yarn/install-state.gz
    site-packages __pypackages__ .venv .eggs *.egg-info *.dist-info .tox .nox .pixi vendor/bundle .terraform
    .pdm-build .cargo/registry .m2/repository go/pkg/mod
"""
_CACHES = """
    __pycache__ *.pyc *.pyo .pytest_cache .mypy_cache .dmypy.json .ruff_cache .pytype .pyre .hypothesis
    .ipynb_checkpoints .coverage .coverage.* htmlcov .nyc_output lcov-report .npm .eslintcache .stylelintcache
    .parcel-cache .turbo .next .nuxt .svelte-kit .sass-cache *.tsbuildinfo npm-debug.log* yarn-error.log
    .gradle *.class *.gcda *.gcno CMakeFiles CMakeCache.txt .dart_tool .stack-work .zig-cache .phpunit.result.cache
    .phpunit.cache .vite .angular .expo .docusaurus .jest-cache .uv-cache .ccache .testmondata* *.elc *.beam
"""
_LITTER = """
    .DS_Store ._* __MACOSX .AppleDouble .Spotlight-V100 .Trashes .fseventsd Thumbs.db ehthumbs.db desktop.ini
    .Trash-* .nfs0* .fuse_hidden* nohup.out .bash_history .python_history .node_repl_history .Rhistory .lesshst
    *~ *.swp *.swo *.swn *.kate-swp #*# .#* .idea .vs .history *.sublime-workspace .netrwhist *.orig *.rej *.bak
    *.o a.out *.cpython-*.so *.abi3.so *.pyd .cache
    coverage.xml lcov.info coverage-final.json coverage/clover.xml coverage/tmp
    .claude/settings.local.json .claude/*.lock .claude/.cc-writes .gemini/tmp .codex/sessions .codex/log
    .aider.chat.history.md .aider.input.history .aider.tags.cache*
"""
# What marks a folder of any name as a tool's own.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta", "bin/activate_this.py", "composer/installed.json")
_CACHE_MARKS = ("CACHEDIR.TAG", "maven-status", "project.assets.json")
# What a virtual environment puts beside its pyvenv.cfg, if it is made in a folder of the repository.
_ENVIRONMENT_PARTS = ("pyvenv.cfg", "bin", "include", "lib", "lib64", "share")


@dataclass(frozen=True)
class Rule:
    """Why a path is a by-product."""

    name: str
    """The name that gave it away. A repository that commits such names there means to have them."""
    harmless: bool
    """Whether it is surely a cache, so that a check would go the same way without it."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Finds the name anywhere in a path."""
        return re.compile(rf"(?:^|/){_as_regex(self.name)}(?:/|\Z)")


def _as_regex(name: str) -> str:
    return re.escape(name).replace(r"\*", "[^/]*")


_INSTALLED_RULES = [Rule(name, harmless=False) for name in _INSTALLED.split()]
_NAMED = _INSTALLED_RULES + [Rule(name, harmless=False) for name in _LITTER.split()]
_NAMED += [Rule(name, harmless=True) for name in _CACHES.split()]
_ENDS_IN_NAME = re.compile("(?:^|/)(?:" + "|".join(f"({_as_regex(rule.name)})" for rule in _NAMED) + r")\Z")
_MARKS = [Rule(name, harmless=False) for name in _ENVIRONMENT_MARKS]
_MARKS += [Rule(name, harmless=True) for name in _CACHE_MARKS]


def rule_by_name(path: str) -> Rule | None:
    """The rule for a path whose last name is a by-product's."""
    match = _ENDS_IN_NAME.search(path)
    if match and match.lastindex:
        return _NAMED[match.lastindex - 1]
    return None


def is_in_by_product(path: str) -> bool:
    """Whether the path, or a folder above it, has a by-product's name."""
    return any(rule_by_name(str(part)) for part in (path, *PurePath(path).parents))


def holds_installed_packages(root: Path, folder: str) -> bool:
    """Whether a folder is a package manager's, by its name or by what is in it."""
    if rule_by_name(folder) in _INSTALLED_RULES or any((root / folder).glob("*.dist-info")):
        return True
    return any(os.path.lexists(root / folder / mark) for mark in _ENVIRONMENT_MARKS)


def walk_without_by_products(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, in order and with relative paths, for a folder that has no repository to say what it keeps."""
    for folder, folders, names in os.walk(root):
        if "pyvenv.cfg" in names:  # a virtual environment, whatever its name
            folders.clear()
        elif folders or names:
            inside = Path(folder).relative_to(root)
            folders[:] = sorted(name for name in folders if not rule_by_name(str(inside / name)))
            yield inside, folders, sorted(name for name in names if not rule_by_name(str(inside / name)))


class ByProducts:
    """Judges the new paths of one snapshot. `gone` are the tracked paths that are no longer there."""

    def __init__(self, tree: TreeReader, gone: Sequence[str]) -> None:
        self._tree = tree
        self._gone = gone
        self._installed: dict[str, Rule] = {}
        self._tracked_by_rule: dict[Rule, list[str]] = {}

    def note_installations(self, paths: Sequence[str]) -> None:
        """Learn from new paths which of their neighbours were installed, as by `pip install --target .`."""
        for path in paths:
            folder, name = os.path.split(path)
            if name == "pyvenv.cfg":
                rule = Rule(name, harmless=False)
                parts = set(_ENVIRONMENT_PARTS)
            elif name.endswith(".dist-info"):
                rule = Rule("*.dist-info", harmless=False)
                records = self._tree.read(f"{path}/RECORD").splitlines()
                parts = {re.split("[/,]", record.replace("../", ""))[0] for record in records}
            else:
                continue
            self._installed.update({os.path.join(folder, part): rule for part in parts})

    def rule_for(self, path: str, wanted_by: str = "") -> Rule | None:
        """None unless the path is a by-product. `wanted_by` is the line of .gitignore that takes it back, if any."""
        rule = rule_by_name(path) or self._installed.get(path) or self._rule_by_mark(path)
        if rule is None or rule.pattern.search(wanted_by.removeprefix("!")) or self._is_usual(rule, path):
            return None
        return rule

    def is_link_to_host(self, path: str) -> bool:
        """Whether it is a link that leads out of the work tree, in a folder where the repository has no such link."""
        if not self._leads_out(path):
            return False
        folder = os.path.dirname(path)
        return not any(self._leads_out(each) for each in self._tracked if os.path.dirname(each) == folder)

    def _leads_out(self, path: str) -> bool:
        if not os.path.islink(self._tree.root / path):
            return False
        target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(self._tree.root / path)))
        return target.split("/")[0] in ("", "..")

    def _rule_by_mark(self, path: str) -> Rule | None:
        if not self._tree.is_folder(path):
            return None
        for rule in _MARKS:
            if os.path.lexists(self._tree.root / path / rule.name):
                return rule
        if os.path.basename(path) == "build" and any((self._tree.root / path).glob("bdist.*")):
            return Rule("bdist.*", harmless=True)  # left by `pip install .`
        return None

    def _is_usual(self, rule: Rule, path: str) -> bool:
        """Whether the repository commits such paths in the nearest folder that it has, or one was only moved."""
        if self._was_moved(rule, path):
            return True
        if rule not in self._tracked_by_rule:
            self._tracked_by_rule[rule] = [each for each in self._tracked if rule.pattern.search(each)]
        alike = self._tracked_by_rule[rule]
        if not alike:
            return False
        folder = os.path.dirname(path)
        while folder and not any(each.startswith(f"{folder}/") for each in self._tracked):
            folder = os.path.dirname(folder)
        if folder:
            return any(each.startswith(f"{folder}/") for each in alike)
        # Everything lies under the top folder, so there only a neighbour counts.
        return "/" not in path and any("/" not in each for each in alike)

    def _was_moved(self, rule: Rule, path: str) -> bool:
        """Whether a tracked file that is gone has turned up at or under the path."""
        folder, name = os.path.split(path)
        for gone in filter(rule.pattern.search, self._gone):
            parts = gone.split("/")
            if name in parts and self._tree.status(os.path.join(folder, *parts[parts.index(name) :])):
                return True
        return False

    @cached_property
    def _tracked(self) -> list[str]:
        return self._tree.names("ls-files", "-z")
