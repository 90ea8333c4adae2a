"""A git checkout on this machine, named on the command line."""

import subprocess
from pathlib import Path

from shunter.errors import InvalidInput
from shunter.settings.sections import RepoSettings, Settings


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Without optional locks, `git status` does not rewrite the index."""
    try:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise InvalidInput("git is not installed") from None


def is_path(name: str) -> bool:
    return "/" in name or Path(name).is_dir()


def locate(name: str | Path) -> Path:
    """The top of the repository that holds this folder."""
    folder = Path(name).expanduser().absolute()
    for question in ("--show-toplevel", "--absolute-git-dir"):  # the second is for a bare repository
        if (answer := git(folder, "rev-parse", question)).returncode == 0:
            return Path(answer.stdout.decode(errors="surrogateescape").removesuffix("\n"))
    raise InvalidInput(f"{name} is not a git repository" if folder.is_dir() else f"No such folder: {name}")


def has_uncommitted_changes(path: Path) -> bool:
    return bool(git(path, "status", "--porcelain").stdout)


def allowing(settings: Settings, path: str) -> Settings:
    """Settings in which the path names a repository. If one already has it as its URL, its verify command applies."""
    same = (repo for repo in settings.repos.values() if Path(repo.url).expanduser().resolve() == Path(path))
    repo = next(same, RepoSettings(url=path)).model_copy(update={"url": path, "ref": None})
    return settings.model_copy(update={"repos": {**settings.repos, path: repo}})
