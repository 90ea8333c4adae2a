"""A git checkout on this machine, named on the command line."""

import subprocess
from pathlib import Path

from shunter.errors import InvalidInput
from shunter.settings.repos import RepoSettings
from shunter.settings.sections import Settings


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Runs git in a folder. The caller looks at the exit code."""
    # Without optional locks, `git status` does not rewrite the user's index.
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        return subprocess.run(command, input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise InvalidInput("git is not installed") from None


def is_path(name: str) -> bool:
    """Whether a `--repo` value that the settings do not name could mean a folder."""
    return "/" in name or Path(name).is_dir()


def locate(name: str | Path) -> Path:
    """The top of the repository that holds this folder."""
    folder = Path(name).expanduser().absolute()
    for question in ("--show-toplevel", "--absolute-git-dir"):  # the second is for a bare repository
        answer = git(folder, "rev-parse", question)
        if answer.returncode == 0:
            return Path(answer.stdout.decode(errors="surrogateescape").removesuffix("\n"))
    if folder.is_dir():
        raise InvalidInput(f"{name} is not a git repository")
    raise InvalidInput(f"No such folder: {name}")


def has_uncommitted_changes(path: Path) -> bool:
    """Whether the checkout holds changes or new files that a clone of it would lack, other than our own files."""
    return bool(git(path, "status", "--porcelain", "--", ":(exclude)shunter.toml", ":(exclude).aprd").stdout)


def allowing(settings: Settings, path: str) -> Settings:
    """Settings in which the path names a repository. If one already has it as its URL, its settings apply."""
    repo = RepoSettings(url=path)
    name = settings.name_of_folder(path)
    if name:
        repo = settings.repos[name].model_copy(update={"url": path, "ref": None})  # a path means its current HEAD
    return settings.model_copy(update={"repos": {**settings.repos, path: repo}})
