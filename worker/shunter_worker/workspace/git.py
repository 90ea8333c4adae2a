"""Running git under supervision, with the worker's own configuration only where it reaches a remote."""

import errno
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Literal, Self

from shunter_worker.process import Bounds, Command, Ending, Exit, Stream, Supervisor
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
# Checkouts borrow the cache's objects, so nothing may ever prune it.
_OVERRIDES = ("core.hooksPath=/dev/null", "core.fsmonitor=", "gc.auto=0", "maintenance.auto=false")
_OPTIONS = tuple(part for override in _OVERRIDES for part in ("-c", override))
_STDOUT_BYTES = 512 << 20
_STDERR_BYTES = 16 << 10


class GitFailed(WorkspaceError):
    """Git ran, and refused."""


class TooMuchOutput(WorkspaceError):
    pass


@dataclass
class Output:
    should_stop: Callable[[], bool]
    limit_bytes: int
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytes = b""

    def feed(self, stream: Stream, data: bytes) -> None:
        if stream == "stderr":
            self.stderr = (self.stderr + data)[-_STDERR_BYTES:]
        elif not self.overflowed:
            self.stdout += data

    def poll(self) -> Literal["running", "stop"]:
        return "stop" if self.overflowed or self.should_stop() else "running"

    @property
    def overflowed(self) -> bool:
        return len(self.stdout) > self.limit_bytes


@dataclass(frozen=True)
class Git:
    supervisor: Supervisor
    seconds: float
    action: str = "run git"
    """Completes "Cannot ..." in errors."""
    should_stop: Callable[[], bool] = lambda: False
    cwd: Path = Path("/")
    variables: Mapping[str, str] = field(default_factory=dict)
    remote: str | None = field(default=None, repr=False)
    """If set, git gets the worker's environment and credentials, and this is kept out of errors."""

    def within(self, git_dir: Path, work_tree: Path | None = None) -> Self:
        """Naming the repository outright keeps git from finding another one."""
        variables = {"GIT_DIR": str(git_dir)} | ({"GIT_WORK_TREE": str(work_tree)} if work_tree else {})
        return replace(self, cwd=work_tree or git_dir, variables=variables)

    def __call__(self, *arguments: str, stdin: bytes = b"", limit_bytes: int = _STDOUT_BYTES) -> bytes:
        return bytes(self.run(*arguments, stdin=stdin, limit_bytes=limit_bytes).stdout)

    def line(self, *arguments: str) -> str:
        return self(*arguments).decode().strip()

    def run(self, *arguments: str, stdin: bytes = b"", limit_bytes: int = _STDOUT_BYTES) -> Output:
        if self.should_stop():
            raise stopped()
        output = Output(self.should_stop, limit_bytes)
        command = Command(["git", *_OPTIONS, *arguments], self._environment(), self.cwd, stdin)
        result = self.supervisor.run(command, Bounds(self.seconds), output)
        if output.overflowed:
            raise TooMuchOutput.of(f"Cannot {self.action}: git printed more than {limit_bytes:,} bytes")
        if result.ending != Ending.EXITED or result.code != 0:
            raise self._error(result, output.stderr.decode(errors="replace"))
        return output

    def _environment(self) -> dict[str, str]:
        if self.remote is None:
            base = {"PATH": os.environ.get("PATH", os.defpath), **AGENT_GIT_ENV}
        else:
            base = _NO_PROMPTS | {name: os.environ[name] for name in os.environ.keys() - _REPOSITORY_VARIABLES}
        # Lazy fetching would write to a local source that is a partial clone.
        return base | {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1", **self.variables}

    def _error(self, result: Exit, stderr: str) -> WorkspaceError:
        cannot = f"Cannot {self.action}"
        if result.ending == Ending.STOPPED:
            return stopped()
        if result.ending == Ending.TIMED_OUT:
            message = f"{cannot}: git took more than {self.seconds:g} s"
            return WorkspaceError.of(message, retryable=True, hint="Check the remote, or raise timeouts.git_seconds.")
        if result.errno == errno.ENOENT and not result.transient:
            return WorkspaceError.of(f"{cannot}: git is not installed", hint="Install git on the worker.")
        if result.ending != Ending.EXITED:
            retryable = result.transient or result.ending == Ending.ABANDONED
            return WorkspaceError.of(f"{cannot}: {result.detail}", retryable=retryable)
        if result.code is not None and result.code < 0:
            return WorkspaceError.of(f"{cannot}: git was killed by signal {-result.code}", retryable=True)
        complaint = gist(redact(stderr, self.remote or "")) or f"git exited with code {result.code}"
        return GitFailed.of(f"{cannot}: {complaint}", retryable=is_transient(stderr))
