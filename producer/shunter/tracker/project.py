"""What the agent is told about the repository: names of well-known tools and of files, never a file's contents."""

import json
import os
import re
import tomllib
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from shunter.text import decode, preview

TREE_LINES = 100
"""The longest outline of a repository. It is part of a prompt, so each line is paid for."""
_ENTRIES_PER_FOLDER = 40
_MANIFEST_BYTES = 1024 * 1024
_UNKNOWN = dict.fromkeys(("language", "framework", "test_framework", "build_system"), "unknown")
_GENERATED_FOLDERS = {"node_modules", "__pycache__", "venv", "target", "dist", "build", "vendor", "coverage"}
_NODE_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}

Context = dict[str, str]
"""A project's language, framework, test framework and build system."""


def detect_context(repo: Path) -> Context:
    """What the project is built with, from the last manifest found. One that cannot be parsed tells the language."""
    context = dict(_UNKNOWN)
    for name, language, read_context in _MANIFESTS:
        path = Path(os.path.realpath(repo / name))
        if not os.path.isfile(path) or not path.is_relative_to(repo.resolve()):
            continue
        context = _UNKNOWN | {"language": language}
        # A manifest may be unreadable or have any shape. The context is only a hint, so that stops nothing.
        with suppress(OSError, ValueError, TypeError, AttributeError, RecursionError):
            with path.open("rb") as file:
                text = decode(file.read(_MANIFEST_BYTES), name)
            context |= read_context(text, repo)
    return context


def _first_known(names: Iterable[str], known: str) -> str:
    """The first of the words in `known` that is among the names, in any case."""
    present = {name.lower() for name in names}
    return next((name for name in known.split() if name.lower() in present), "unknown")


def _node_context(text: str, repo: Path) -> Context:
    manifest = json.loads(text)
    packages = [*manifest.get("dependencies", ()), *manifest.get("devDependencies", ())]
    # A scoped package, such as `@angular/core`, is known by its scope.
    names = [package.removeprefix("@").partition("/")[0] for package in packages]

    language = "JavaScript"
    if "typescript" in names or (repo / "tsconfig.json").exists():
        language = "TypeScript"
    framework = _first_known(names, "Next Nuxt NestJS Angular Svelte Vue React Express Fastify Koa Hono")
    if framework == "Next":
        framework = "Next.js"
    return {
        "language": language,
        "framework": framework,
        "test_framework": _first_known(names, "Vitest Jest Mocha Playwright Cypress"),
        "build_system": next((tool for lock, tool in _NODE_LOCK_FILES.items() if (repo / lock).exists()), "npm"),
    }


def _python_context(text: str, repo: Path) -> Context:
    manifest = tomllib.loads(text)
    project = manifest.get("project", {})
    tools = manifest.get("tool", {})
    poetry = tools.get("poetry", {})
    dependency_lists = [
        project.get("dependencies"),
        project.get("optional-dependencies"),
        manifest.get("dependency-groups"),
        poetry.get("dependencies"),
        poetry.get("dev-dependencies"),
        poetry.get("group"),
    ]
    names = [*_words(dependency_lists), *tools]

    builders = [*_words(manifest.get("build-system")), *tools]
    if (repo / "uv.lock").exists():
        builders = ["uv"]
    return {
        "framework": _first_known(names, "Django FastAPI Flask Litestar Starlette aiohttp"),
        "test_framework": _first_known(names, "pytest nose2"),
        "build_system": _first_known(builders, "uv poetry pdm hatchling flit_core maturin setuptools"),
    }


def _go_context(text: str, repo: Path) -> Context:
    return {
        "framework": _first_known(re.findall(r"/(\w+)", text), "Gin Echo Fiber chi"),
        "test_framework": "go test",
        "build_system": "go",
    }


def _rust_context(text: str, repo: Path) -> Context:
    manifest = tomllib.loads(text)
    names = [*manifest.get("dependencies", ()), *manifest.get("workspace", {}).get("dependencies", ())]
    return {
        "framework": _first_known(names, "axum actix-web Rocket Tauri"),
        "test_framework": "cargo test",
        "build_system": "cargo",
    }


def _words(value: Any) -> list[str]:
    """Every word in a value of any shape, which spares parsing each tool's way of listing requirements."""
    return re.findall(r"\w+", str(value))


# A manifest's file name, the language that it implies, and what reads the rest from it.
_MANIFESTS: tuple[tuple[str, str, Callable[[str, Path], Context]], ...] = (
    ("package.json", "JavaScript", _node_context),
    ("pyproject.toml", "Python", _python_context),
    ("go.mod", "Go", _go_context),
    ("Cargo.toml", "Rust", _rust_context),
)


def file_tree(repo: Path) -> str:
    """At most TREE_LINES paths, the shallowest chosen first. Hidden files are left out, and no link is followed."""
    lines: list[str] = []
    folders = deque([""])
    partial = False
    while folders and len(lines) < TREE_LINES:
        folder = folders.popleft()
        names = _names(repo / folder)
        if len(names) > _ENTRIES_PER_FOLDER:
            partial = True
        shown = [folder + name for name in names[:_ENTRIES_PER_FOLDER]]
        lines += shown
        folders.extend(path for path in shown if path.endswith("/"))

    outline = [preview(path) for path in sorted(lines[: TREE_LINES - 1])]
    if partial or len(lines) >= TREE_LINES:
        outline.append("(more files are not shown)")
    return "\n".join(outline)


def _names(folder: Path) -> list[str]:
    """What is worth showing of a folder: its folders first, each with a slash, and then its files."""
    folders = []
    files = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith("."):
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    files.append(entry.name)
                elif entry.name not in _GENERATED_FOLDERS:
                    folders.append(entry.name)
    except OSError:
        return []
    return [f"{name}/" for name in sorted(folders)] + sorted(files)
