"""Looking at this machine and the repository, writing the file, and saying what comes next."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from shunter.cli import localrepo, output
from shunter.errors import InvalidInput
from shunter.model.backend_types import BACKEND_TYPES
from shunter.settings.loading import load_settings
from shunter.settings.sandbox import SandboxSettings
from shunter.settings.sections import Settings
from shunter_worker.cli.init.projects import Files, Project, projects_in
from shunter_worker.cli.init.settings_file import Findings, render

_FILE = "shunter.toml"
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc")  # which the sandbox always shows


def init() -> None:
    """Write a shunter.toml for this repository: its set-up and tests, the agent CLIs found, and the sandbox."""
    top = localrepo.locate(".")
    path = top / _FILE
    if os.path.lexists(path):
        raise InvalidInput(f"{path} already exists, and was left as it is", hint="Edit it, or move it away first.")
    settings = load_settings()
    found = _look_around(top, settings)
    try:
        data = render(found).encode()
        with path.open("xb") as file:
            file.write(data)
    except (OSError, UnicodeEncodeError) as error:
        raise InvalidInput(f"Cannot write {path}: {error}") from None
    output.verbatim("\n".join([f"Wrote {path}", *_summary(found), "", *_next_steps(found, top, settings)]))


def _look_around(top: Path, settings: Settings) -> Findings:
    from shunter_worker.sandbox.probe import problem_with  # on use, so that `shunter --help` stays quick

    projects = projects_in(_committed_files(top))
    env = {name: value for project in projects for name, value in project.env.items()}
    toolchains = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    mounts = _tool_paths(projects)
    if "cargo" in _programs(projects) and toolchains.is_dir():
        env["RUSTUP_HOME"] = str(toolchains)  # rustup would look in set-up's private home
        mounts.append(str(toolchains))
    patterns = [project.registry_variables for project in projects]
    return Findings(
        backends=[name for name, info in BACKEND_TYPES.items() if info.program and shutil.which(info.program)],
        sandbox_problem=problem_with(settings.model_copy(update={"sandbox": SandboxSettings(mode="bubblewrap")})),
        mounts=mounts,
        archive_url=(settings.home / "archive").as_uri(),
        repo_name=re.sub(r"[^A-Za-z0-9_]+", "-", top.name)[:64].strip("-_") or "project",
        repo_path=str(top),
        projects=projects,
        env=env,
        registry_variables=sorted(name for name in os.environ if any(re.fullmatch(each, name) for each in patterns)),
    )


def _committed_files(top: Path) -> Files:
    """An attempt's checkout has only these."""
    listing = localrepo.git(top, "ls-tree", "-r", "-z", "--name-only", "HEAD")
    if listing.returncode:
        raise InvalidInput(f"{top} has no commits", hint="Commit its files first: agents work on commits.")

    def read(path: str) -> str:
        return localrepo.git(top, "cat-file", "blob", f"HEAD:{path}").stdout.decode("utf-8-sig", errors="replace")

    return Files(set(os.fsdecode(listing.stdout).split("\0")), read)


def _programs(projects: list[Project]) -> list[str]:
    """Those that set-up needs to find on PATH."""
    names = [command[0] for project in projects for command in project.setup]
    return [name for name in dict.fromkeys(names) if "/" not in name]


def _tool_paths(projects: list[Project]) -> list[str]:
    """The sandbox finds a command's first word by itself, but not what a shell line or a compiler goes on to run."""
    paths: list[Path] = []
    for name in _programs(projects):
        program = shutil.which(name)
        if not program:
            continue
        paths += _mounts_for(name, set())
        if name == "cargo":
            paths.append(Path(program).parent)  # rustc is beside it
        elif name == "go":
            paths.append(Path(program).resolve().parent.parent)  # its compiler and standard library
    outside = {path for path in paths if not _is_always_shown(path)}
    return sorted(str(path) for path in outside if outside.isdisjoint(path.parents))


def _mounts_for(program: str, seen: set[Path]) -> Iterator[Path]:
    from shunter_worker.sandbox.programs import paths_for

    for path in paths_for([program], os.environ.get("PATH", os.defpath)):
        if path in seen or _is_always_shown(path):  # /bin is often a link, and its parent cannot be mounted
            continue
        seen.add(path)
        if not path.is_symlink():
            yield path
            continue
        # A mount is a plain folder even where the host has a link to one, so `..` may lead elsewhere in the sandbox.
        target = Path(os.path.normpath(path.parent / path.readlink()))
        if target.resolve() == path.resolve():
            yield path.parent  # mounted alone, a link becomes a plain file, and its program may not find its own code
            yield from _mounts_for(str(target), seen)
        else:
            yield path


def _is_always_shown(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _SYSTEM_FOLDERS)


def _summary(found: Findings) -> list[str]:
    facts = {
        "agents": ", ".join(found.backends) or "none found",
        "set-up": shlex.join(found.setup or ()) or "none: no committed lock file or manifest suggests one",
        "verify": shlex.join(found.verify or ()) or "none: no tests were found, so patches are not checked",
        "sandbox": f"off. {found.sandbox_problem}" if found.sandbox_problem else "on",
    }
    return [f"  {name:<8} {fact}" for name, fact in facts.items()]


def _next_steps(found: Findings, top: Path, settings: Settings) -> list[str]:
    steps = [f"Install {name}, which set-up needs." for name in _programs(found.projects) if not shutil.which(name)]
    if not found.backends:
        steps.append("Install codex, claude or gemini and log it in. `shunter demo` works without one.")
    if os.environ.get("SHUNTER_CONFIG"):
        steps.append(f"Unset SHUNTER_CONFIG, which names another file to use in place of {_FILE}.")
    steps.append("Next:")
    if Path.cwd() != top:
        steps.append(f"  cd {shlex.quote(str(top))}")
    steps.append("  shunter doctor")
    repo = "."
    if settings.redis_url:  # `run` then brings no worker of its own, and a fleet knows repositories by name
        steps.append("  shunter worker &")
        repo = found.repo_name
    return [*steps, f'  shunter run "Describe the change" --repo {repo} --require-changes']
