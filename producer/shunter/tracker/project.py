"""What the agent is told about the repository: names of well-known tools and of files, never a file's contents."""

import json
import os
import re
import tomllib
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from shunter.text import decode, preview

TREE_LINES = 100
_ENTRIES_PER_FOLDER = 40
_MANIFEST_BYTES = 1024 * 1024
_UNKNOWN = dict.fromkeys(("language", "framework", "test_framework", "build_system"), "unknown")
_GENERATED = {"node_modules", "__pycache__", "venv", "target", "dist", "build", "vendor", "coverage"}

Context = dict[str, str]


def detect_context(repo: Path) -> Context:
    """From the last manifest found. One that cannot be parsed still tells the language."""
    context = _UNKNOWN
    for name, language, detect in _MANIFESTS:
        path = Path(os.path.realpath(repo / name))
        if os.path.isfile(path) and path.is_relative_to(repo.resolve()):
            context = _UNKNOWN | {"language": language}
            try:
                with path.open("rb") as file:
                    context |= detect(decode(file.read(_MANIFEST_BYTES), name), repo)
            except (OSError, ValueError, TypeError, AttributeError, RecursionError):
                continue
    return dict(context)


def _first(names: Iterable[str], known: str) -> str:
    present = {name.lower() for name in names}
    return next((name for name in known.split() if name.lower() in present), "unknown")


def _node(text: str, repo: Path) -> Context:
    manifest = json.loads(text)
    packages = [*manifest.get("dependencies", ()), *manifest.get("devDependencies", ())]
    names = [package.removeprefix("@").partition("/")[0] for package in packages]
    locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
    framework = _first(names, "Next Nuxt NestJS Angular Svelte Vue React Express Fastify Koa Hono")
    return {
        "language": "TypeScript" if "typescript" in names or (repo / "tsconfig.json").exists() else "JavaScript",
        "framework": "Next.js" if framework == "Next" else framework,
        "test_framework": _first(names, "Vitest Jest Mocha Playwright Cypress"),
        "build_system": next((tool for lock, tool in locks.items() if (repo / lock).exists()), "npm"),
    }


def _python(text: str, repo: Path) -> Context:
    manifest = tomllib.loads(text)
    project, tools = manifest.get("project", {}), manifest.get("tool", {})
    lists = [project.get("dependencies"), project.get("optional-dependencies"), manifest.get("dependency-groups")]
    poetry = [tools.get("poetry", {}).get(key) for key in ("dependencies", "dev-dependencies", "group")]
    names = [*_words([lists, poetry]), *tools]
    builders = ["uv"] if (repo / "uv.lock").exists() else [*_words(manifest.get("build-system")), *tools]
    return {
        "framework": _first(names, "Django FastAPI Flask Litestar Starlette aiohttp"),
        "test_framework": _first(names, "pytest nose2"),
        "build_system": _first(builders, "uv poetry pdm hatchling flit_core maturin setuptools"),
    }


def _go(text: str, repo: Path) -> Context:
    return {
        "framework": _first(re.findall(r"/(\w+)", text), "Gin Echo Fiber chi"),
        "test_framework": "go test",
        "build_system": "go",
    }


def _rust(text: str, repo: Path) -> Context:
    manifest = tomllib.loads(text)
    names = [*manifest.get("dependencies", ()), *manifest.get("workspace", {}).get("dependencies", ())]
    return {
        "framework": _first(names, "axum actix-web Rocket Tauri"),
        "test_framework": "cargo test",
        "build_system": "cargo",
    }


def _words(value: Any) -> list[str]:
    return re.findall(r"\w+", str(value))


_MANIFESTS: tuple[tuple[str, str, Callable[[str, Path], Context]], ...] = (
    ("package.json", "JavaScript", _node),
    ("pyproject.toml", "Python", _python),
    ("go.mod", "Go", _go),
    ("Cargo.toml", "Rust", _rust),
)


def file_tree(repo: Path) -> str:
    """At most TREE_LINES paths, the shallowest chosen first. Hidden files are left out, and no link is followed."""
    lines: list[str] = []
    folders = deque([""])
    partial = False
    while folders and len(lines) < TREE_LINES:
        folder = folders.popleft()
        names = _names(repo / folder)
        partial |= len(names) > _ENTRIES_PER_FOLDER
        shown = [folder + name for name in names[:_ENTRIES_PER_FOLDER]]
        lines += shown
        folders += (path for path in shown if path.endswith("/"))
    partial |= len(lines) >= TREE_LINES
    return "\n".join([*map(preview, sorted(lines[: TREE_LINES - 1])), *(["(more files are not shown)"] * partial)])


def _names(folder: Path) -> list[str]:
    """Folders first, each with a slash."""
    try:
        with os.scandir(folder) as entries:
            listed = [(not entry.is_dir(follow_symlinks=False), entry.name) for entry in entries]
    except OSError:
        return []
    return [
        name if is_file else name + "/"
        for is_file, name in sorted(listed)
        if not name.startswith(".") and (is_file or name not in _GENERATED)
    ]
