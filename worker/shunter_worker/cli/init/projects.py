"""The set-up and verify commands that a repository's committed files suggest. All of it is pure."""

import json
import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

Argv = list[str]

_PYTHON = ".venv/bin/python"
_TEST_NAMES = ("test", "tests", "testing", "dev")  # of extras and dependency groups, the likeliest first
_REQUIREMENTS = re.compile(r"((dev|tests?)[-_])?requirements([-_/](base|dev|tests?|testing))?\.txt")
_PYTHON_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_COMPILES = re.compile(r"ext[-_]modules|[Cc]ython|maturin|setuptools[-_]rust|scikit[-_]build|mesonpy|pybind11")
_BUILDS = re.compile(r"build|bundle|compile|\b(prepare|tsc|tshy|tsup|babel|rollup|webpack|make)\b")
_COMPILED_SOURCES = (
    *("*.c", "*.cc", "*.cpp", "*.cxx", "*.h", "*.hh", "*.hpp", "*.hxx"),
    *("*.pyx", "*.pxd", "*.pxi", "*.rs", "*.cu", "*.f90"),
)


@dataclass(frozen=True)
class Files:
    """A repository's committed files."""

    paths: Collection[str]
    read: Callable[[str], str]
    """A file's text; empty if there is no such file."""

    def having(self, *patterns: str) -> list[str]:
        """Those of the names, with wildcards, that some file in any folder has."""
        names = {path.rpartition("/")[2] for path in self.paths}
        return [pattern for pattern in patterns if any(fnmatchcase(name, pattern) for name in names)]


@dataclass(frozen=True)
class Project:
    """What one package manager needs."""

    setup: list[Argv]
    """Commands to run in order."""
    inputs: list[str]
    """Patterns for `setup_inputs`."""
    verify: Argv | None
    """None if it seems to have no tests."""
    registry_variables: str
    """A regular expression for the variables that choose its registry, or log in to it."""
    env: dict[str, str] = field(default_factory=dict)
    """What its tools need in their environment."""


def projects_in(files: Files) -> list[Project]:
    """One for each language that has a project at the top of the repository."""
    found = (detect(files) for detect in (_python, _node, _cargo, _go))
    return [project for project in found if project]


def _python(files: Files) -> Project | None:
    pyproject = _parsed(tomllib.loads, files.read("pyproject.toml"))
    verify = None
    if files.having("test_*.py", "*_test.py", "conftest.py"):
        verify = [_PYTHON, "-m", "pytest", "-q"]
    project: Project | None
    if "uv.lock" in files.paths:
        project = _uv(files, pyproject, verify)
    elif "poetry.lock" in files.paths or _table(pyproject, "tool", "poetry"):
        project = _poetry(files, pyproject, verify)
    else:
        project = _pip(files, pyproject, verify)
    if project is None:
        return None

    build_files = "".join(map(files.read, _PYTHON_BUILD_FILES))
    if _COMPILES.search(build_files):  # even an editable install compiles these only once
        project = replace(project, inputs=[*project.inputs, *files.having(*_COMPILED_SOURCES)])
    if _is_tested_by_django(files):
        project = replace(project, verify=[_PYTHON, "manage.py", "test"])
    return project


def _is_tested_by_django(files: Files) -> bool:
    """Without its plugin, pytest cannot run a Django site's tests."""
    if "manage.py" not in files.paths or "django" not in files.read("manage.py") or not files.having("test*.py"):
        return False
    lists = ["pyproject.toml", *filter(_REQUIREMENTS.fullmatch, files.paths)]
    return not any(re.search("pytest[-_]django", files.read(path)) for path in lists)


def _uv(files: Files, pyproject: dict[str, Any], verify: Argv | None) -> Project:
    sync = ["uv", "sync"]
    if _table(pyproject, "tool", "uv", "workspace"):
        sync.append("--all-packages")
    for option, name in _test_dependencies(pyproject):
        sync += [option, name]
    setup = [sync]
    if verify and 'name = "pytest"' not in files.read("uv.lock"):
        setup.append(["uv", "pip", "install", "pytest"])
    inputs = files.having("uv.lock", "pyproject.toml", "uv.toml", ".python-version")
    env = {"UV_NO_SYNC": "1"}  # or `uv run` would build the project again in each new checkout, which needs the network
    return Project(setup, inputs, verify, r"UV_(\w*INDEX\w*|FIND_LINKS|NATIVE_TLS|OFFLINE)", env)


def _poetry(files: Files, pyproject: dict[str, Any], verify: Argv | None) -> Project:
    install = ["poetry", "install", "--no-interaction"]
    for option, name in _test_dependencies(pyproject):
        if option == "--extra":
            install += ["--extras", name]
    setup = [install]
    if verify and "pytest" not in files.read("pyproject.toml"):
        setup.append([_PYTHON, "-m", "pip", "install", "pytest"])
    inputs = files.having("poetry.lock", "pyproject.toml", "poetry.toml")
    # Elsewhere, Poetry would name the environment after a hash of the checkout's path, which differs for each attempt.
    env = {"POETRY_VIRTUALENVS_IN_PROJECT": "true"}
    variables = r"POETRY_(HTTP_BASIC|REPOSITORIES|CERTIFICATES)_\w+|REQUESTS_CA_BUNDLE"
    return Project(setup, inputs, verify, variables, env)


def _pip(files: Files, pyproject: dict[str, Any], verify: Argv | None) -> Project | None:
    wanted = []
    for path in sorted(files.paths):
        if _REQUIREMENTS.fullmatch(path):
            wanted += ["-r", path]
    editable = "."
    for option, name in _test_dependencies(pyproject):
        if option == "--extra":
            editable = f".[{name}]"
        else:
            wanted += _group(pyproject, name)
    if "setup.py" in files.paths or "project" in pyproject or "build-system" in pyproject:
        wanted += ["-e", editable]
    if not wanted and not (verify and "pyproject.toml" in files.paths):
        return None
    if verify and "pytest" not in wanted:
        wanted.append("pytest")
    setup = [["python3", "-m", "venv", ".venv"], [_PYTHON, "-m", "pip", "install", *wanted]]
    inputs = files.having(*_PYTHON_BUILD_FILES, "*requirements*.txt", "constraints*.txt")
    if any(path.startswith("requirements/") for path in files.paths):
        inputs.append("requirements/*.txt")
    variables = r"PIP_(\w*INDEX\w*|FIND_LINKS|CERT|CLIENT_CERT|CONFIG_FILE)|REQUESTS_CA_BUNDLE"
    return Project(setup, inputs, verify, variables)


def _test_dependencies(pyproject: dict[str, Any]) -> list[tuple[str, str]]:
    """The extra and the dependency group that seem to be for tests, each with uv's option for it."""
    tables = {
        "--extra": _table(pyproject, "project", "optional-dependencies"),
        "--group": _table(pyproject, "dependency-groups"),
    }
    found = []
    for option, table in tables.items():
        names = [name for name in _TEST_NAMES if name in table]
        if names:
            found.append((option, names[0]))
    return found


def _group(pyproject: dict[str, Any], name: str, parents: tuple[str, ...] = ()) -> list[str]:
    """A dependency group's requirements. Only recent versions of pip can read one themselves."""
    items = _table(pyproject, "dependency-groups").get(name)
    if name in parents or not isinstance(items, list):
        return []
    requirements = []
    for item in items:
        if isinstance(item, dict):
            requirements += _group(pyproject, str(item.get("include-group")), (*parents, name))
        else:
            requirements.append(str(item))
    return requirements


def _node(files: Files) -> Project | None:
    if "package.json" not in files.paths:
        return None
    if "pnpm-lock.yaml" in files.paths:
        install = ["pnpm", "install", "--frozen-lockfile"]
    elif "yarn.lock" in files.paths:
        install = ["yarn", "install", "--frozen-lockfile"]
    elif "package-lock.json" in files.paths or "npm-shrinkwrap.json" in files.paths:
        install = ["npm", "ci"]
    else:
        install = ["npm", "install", "--no-package-lock"]
    program = install[0]

    verify = _node_verify(program, _table(_parsed(json.loads, files.read("package.json")), "scripts"))
    locks = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "pnpm-workspace.yaml", "yarn.lock")
    inputs = files.having("package.json", *locks, ".npmrc")
    variables = r"(?i:npm_config_(registry|userconfig|cafile))|NPM_TOKEN|NODE_AUTH_TOKEN|COREPACK_NPM_\w+"
    return Project([install], inputs, verify, variables)


def _node_verify(program: str, scripts: dict[str, Any]) -> Argv | None:
    script = scripts.get("test")
    if not script or "no test specified" in str(script):  # what `npm init` writes
        return None
    # Installing runs `prepare`. What that built is of the untouched commit, so tests of it would pass any patch.
    builds = _BUILDS.search(str(scripts.get("prepare", "")))
    if builds and not _BUILDS.search(f"{scripts.get('pretest', '')} {script}"):
        return ["sh", "-c", f"{program} run prepare && {program} test"]
    return [program, "test"]


def _cargo(files: Files) -> Project | None:
    if "Cargo.toml" not in files.paths:
        return None
    inputs = files.having("Cargo.toml", "Cargo.lock", "rust-toolchain*")
    verify = ["cargo", "test", "--offline"]
    if "workspace" in _parsed(tomllib.loads, files.read("Cargo.toml")):
        verify.append("--workspace")  # or only the package at the top would be tested
    return Project([["cargo", "fetch"]], inputs, verify, r"CARGO_REGISTR\w+")


def _go(files: Files) -> Project | None:
    if "go.mod" not in files.paths and "go.work" not in files.paths:
        return None
    inputs = files.having("go.mod", "go.sum", "go.work")
    return Project([["go", "mod", "download"]], inputs, ["go", "test", "./..."], r"GO(\w*PROXY|\w*SUMDB|PRIVATE)")


def _parsed(parse: Callable[[str], Any], text: str) -> dict[str, Any]:
    """A file that cannot be read suggests nothing. Its own tool will say what is wrong with it."""
    try:
        return _table(parse(text))
    except (ValueError, RecursionError):
        return {}


def _table(value: Any, *keys: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    if not keys:
        return value
    return _table(value.get(keys[0]), *keys[1:])
