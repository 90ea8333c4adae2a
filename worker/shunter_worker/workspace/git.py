"""Running git under supervision, with the worker's own configuration only where it reaches a remote."""

import errno
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Self

from shunter_worker.process import Bounds, Command, Ending, Exit, Progress, Stream, Supervisor
from shunter_worker.workspace.errors import WorkspaceError, gist, is_transient, redact, stopped

# A path that can never exist. With /dev/null itself, `git config --global` run as root would replace that device.
_NO_FILE = "/dev/null/none"

AGENT_GIT_ENV: Mapping[str, str] = MappingProxyType(
    {
        "GIT_CONFIG_GLOBAL": _NO_FILE,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_CONFIG_COUNT": "2",
        "GIT_CONFIG_KEY_0": "core.excludesFile",
        "GIT_CONFIG_VALUE_0": os.devnull,
        "GIT_CONFIG_KEY_1": "core.attributesFile",
        "GIT_CONFIG_VALUE_1": os.devnull,
        "GIT_AUTHOR_NAME": "Shunter",
        "GIT_AUTHOR_EMAIL": "shunter@localhost",
        "GIT_COMMITTER_NAME": "Shunter",
        "GIT_COMMITTER_EMAIL": "shunter@localhost",
    }
)
"""For agents and verify commands: none of the worker's git configuration, and an identity to commit with."""

# Set inside a git hook or alias, these would point a fetch at that repository instead of the cache.
_REPOSITORY_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
_NO_PROMPTS = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_REFS_AS_FILES = {"GIT_DEFAULT_REF_FORMAT": "files"}  # a checkout is given its refs as a packed-refs file
# Checkouts borrow the cache's objects, so nothing may ever prune it.
_OVERRIDES = ("core.hooksPath=/dev/null", "core.fsmonitor=", "gc.auto=0", "maintenance.auto=false")
_OPTIONS = tuple(part for override in _OVERRIDES for part in ("-c", override))
_STDOUT_BYTES = 512 << 20
_STDERR_BYTES = 16 << 10


class GitFailed(WorkspaceError):
    """Git ran, and refused."""


class TooMuchOutput(WorkspaceError):
    """Git printed more than the caller allowed, and was stopped."""


@dataclass
class GitOutput:
    """Watches one git command. It keeps stdout up to `limit_bytes`, and the end of stderr."""

    should_stop: Callable[[], bool]
    limit_bytes: int
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytes = b""

    def feed(self, stream: Stream, data: bytes) -> None:
        if stream == "stderr":
            self.stderr = (self.stderr + data)[-_STDERR_BYTES:]
        elif not self.overflowed:
            self.stdout += data

    def poll(self) -> Progress:
        if self.overflowed or self.should_stop():
            return "stop"
        return "running"

    @property
    def overflowed(self) -> bool:
        """Whether stdout has passed the limit."""
        return len(self.stdout) > self.limit_bytes


@dataclass(frozen=True)
class Git:
    """A way to run git. `dataclasses.replace` makes a variant for another purpose."""

    supervisor: Supervisor
    seconds: float
    """How long each command may take."""
    action: str = "run git"
    """Completes "Cannot ..." in errors."""
    should_stop: Callable[[], bool] = lambda: False
    """Asked several times a second. If it is true, git is killed and `WorkspaceStopped` is raised."""
    cwd: Path = Path("/")
    variables: Mapping[str, str] = field(default_factory=dict)
    """Added to git's environment."""
    remote: str | None = field(default=None, repr=False)
    """If set, git gets the worker's environment and credentials, and this is kept out of errors."""
    remote_settings: tuple[str, ...] = ()
    """As NAME=VALUE, for a `remote` only, such as how to log in. They are arguments, so they hold no token."""
    answers_with_1: bool = False
    """Exit code 1 with no complaint is an answer and no failure, as "no match" is for grep."""

    def within(self, git_dir: Path, work_tree: Path | None = None) -> Self:
        """Git for one repository. Naming it outright keeps git from finding another one."""
        if work_tree is None:
            return replace(self, cwd=git_dir, variables={"GIT_DIR": str(git_dir)})
        return replace(self, cwd=work_tree, variables={"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(work_tree)})

    def for_lfs(self, repository: Path, url: str, server: str | None, action: str) -> Self:
        """Git whose `lfs` commands, in a bare repository, reach `url` as origin, or `server` if that names another."""
        settings = [*self.remote_settings, "safe.bareRepository=all", f"remote.origin.url={url}"]
        if server:
            settings.append(f"lfs.url={server}")
        # git-lfs would take a GIT_DIR to be that of a file:// remote as well, so it must find the repository itself.
        ceiling = {"GIT_CEILING_DIRECTORIES": str(repository.parent)}
        git = replace(self, remote=server or url, remote_settings=tuple(settings))
        return replace(git, cwd=repository, variables=ceiling, action=action)

    def __call__(self, *arguments: str, stdin: bytes = b"", limit_bytes: int = _STDOUT_BYTES) -> bytes:
        """Run a command, and return its stdout."""
        return bytes(self.run(*arguments, stdin=stdin, limit_bytes=limit_bytes).stdout)

    def line(self, *arguments: str) -> str:
        """Run a command that prints one line, such as an id, and return that."""
        return self(*arguments).decode().strip()

    def run(self, *arguments: str, stdin: bytes = b"", limit_bytes: int = _STDOUT_BYTES) -> GitOutput:
        """Run a command, and return both of its streams. Raises `WorkspaceError` unless it succeeds."""
        if self.should_stop():
            raise stopped()
        output = GitOutput(self.should_stop, limit_bytes)
        settings = [part for setting in self.remote_settings for part in ("-c", setting)] if self.remote else []
        command = Command(["git", *_OPTIONS, *settings, *arguments], self._environment(), self.cwd, stdin)
        exit = self.supervisor.run(command, Bounds(self.seconds), output)
        if output.overflowed:
            raise TooMuchOutput.of(f"Cannot {self.action}: git printed more than {limit_bytes:,} bytes")
        has_answered = self.answers_with_1 and exit.code == 1 and bool(output.stdout or not output.stderr)
        if not exit.succeeded and not has_answered:
            raise self._error(exit, output.stderr.decode(errors="replace"))
        return output

    def _environment(self) -> dict[str, str]:
        if self.remote is None:
            base = {"PATH": os.environ.get("PATH", os.defpath), **AGENT_GIT_ENV, **_REFS_AS_FILES}
        else:
            names = os.environ.keys() - _REPOSITORY_VARIABLES - {"SHUNTER_REDIS_URL"}  # an agent might read it there
            base = _NO_PROMPTS | {name: os.environ[name] for name in names}
        # Lazy fetching would write to a local source that is a partial clone.
        return base | {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1", **self.variables}

    def _error(self, exit: Exit, stderr: str) -> WorkspaceError:
        cannot = f"Cannot {self.action}"
        if exit.ending == Ending.STOPPED:
            return stopped()
        if exit.ending == Ending.TIMED_OUT:
            message = f"{cannot}: git took more than {self.seconds:g} s"
            return WorkspaceError.of(message, retryable=True, hint="Check the remote, or raise timeouts.git_seconds.")
        if exit.errno == errno.ENOENT and not exit.transient:
            return WorkspaceError.of(f"{cannot}: git is not installed", hint="Install git on the worker.")
        if exit.ending != Ending.EXITED:
            retryable = exit.transient or exit.ending == Ending.ABANDONED
            return WorkspaceError.of(f"{cannot}: {exit.detail}", retryable=retryable)
        if exit.code is not None and exit.code < 0:
            return WorkspaceError.of(f"{cannot}: git was killed by signal {-exit.code}", retryable=True)
        complaint = gist(redact(stderr, self.remote or "")) or f"git exited with code {exit.code}"
        return GitFailed.of(f"{cannot}: {complaint}", retryable=is_transient(stderr))


def read_config(git: Git, *source: str) -> dict[str, str]:
    """The last value of each key in one file of git's settings, which `source` names as --file or --blob does."""
    config = {}
    for entry in split_nul(git("config", *source, "--list", "-z")):
        key, _, value = os.fsdecode(entry).partition("\n")
        config[key] = value
    return config


def split_nul(listing: bytes) -> list[bytes]:
    """The items of what git prints with -z, where a NUL ends each one."""
    return listing.split(b"\0")[:-1]


def hash_name(object_id: str | bytes) -> str:
    """The hash function of the repository that has this object, as both git and hashlib name it."""
    return "sha1" if len(object_id) == 40 else "sha256"
