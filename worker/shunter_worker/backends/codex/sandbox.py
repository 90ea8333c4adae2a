"""codex's own sandbox. Where it cannot start, every command fails and the run still exits with 0.

Its complaints vary with the host and the version, so the judge is a probe: `codex sandbox` runs `echo`, with no model.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from shunter.model.failures import Category, Failure
from shunter.settings.backends import BackendSettings
from shunter.text import preview
from shunter_worker.backends.base import AgentRequest

BROKEN_SANDBOX = re.compile(
    r"^bwrap: .*|^.{0,120}(?:bubblewrap|[Ll]andlock|linux.sandbox|sandbox-exec: sandbox_apply).*", re.M
)
"""The known ways in which a command says that the sandbox itself failed to start."""

REMEDY = 'Allow user namespaces here or, if the worker has a container to itself, set [sandbox] mode = "container".'

_PROBE_SECONDS = 20
_PROBE_WORD = "sandbox-started"
_USAGE_ERROR = 2  # a version of codex whose `sandbox` takes other arguments
_ENTER_USER_NAMESPACE = """
import ctypes, os, pathlib
user = os.getuid()
assert ctypes.CDLL(None).unshare(0x10000000) == 0
pathlib.Path("/proc/self/uid_map").write_text(f"0 {user} 1")
"""

_seen_broken: set[tuple[str, ...]] = set()  # the commands of backends whose sandbox has failed in this process


@dataclass(frozen=True)
class Probe:
    """What came of running a command in the sandbox. With neither field set, nothing is known."""

    works: bool = False
    problem: str | None = None
    """Why the command could not run."""


class CommandTally:
    """Whether a run's commands give reason to doubt the sandbox: none worked, or one failed in its known words."""

    def __init__(self) -> None:
        self._any_worked = False
        self._first_failure: str | None = None
        self._complaint: str | None = None

    def note(self, error: str | None) -> None:
        """A command or an edit has ended. `error` is what it printed, if it failed."""
        if error is None:
            self._any_worked = True
        elif BROKEN_SANDBOX.match(error):
            self._complaint = error
        elif self._first_failure is None:
            self._first_failure = error

    @property
    def doubtful_output(self) -> str | None:
        """The output that raises the doubt, if there is one."""
        if self._complaint is None and not self._any_worked:
            return self._first_failure
        return self._complaint


def probe(backend: BackendSettings, env: Mapping[str, str], mode: str = "workspace-write") -> Probe:
    """Runs a command in the sandbox, in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        return _probe_in(Path(folder), backend, env, mode)


def failure_before_run(request: AgentRequest, mode: str) -> Failure | None:
    """Finds a broken sandbox before a model is paid. A host that gives no ground for doubt is not probed."""
    if request.backend.command not in _seen_broken:
        is_only_a_question = request.access == "read-only" and not any(request.cwd.iterdir())
        if is_only_a_question or _has_user_namespaces():
            return None
    problem = probe(request.backend, request.env, mode).problem
    if problem is None:
        _seen_broken.discard(request.backend.command)
        return None
    return _failure(request, problem)


def failure_after_run(request: AgentRequest, mode: str, output: str) -> Failure | None:
    """Whether commands that failed with this output did so because of the sandbox, and not by themselves."""
    here = _probe_in(request.cwd, request.backend, request.env, mode)
    if here.works:
        return None
    complaint = BROKEN_SANDBOX.match(output)
    problem = preview(complaint[0]) if complaint else here.problem
    if problem is None:
        return None
    if probe(request.backend, request.env, mode).works:
        return Failure.of(Category.CONFIG, f"codex's sandbox cannot run commands in this job's folder: {problem}")
    return _failure(request, problem)


def _failure(request: AgentRequest, problem: str) -> Failure:
    _seen_broken.add(request.backend.command)
    message = f"codex's sandbox cannot run commands on this host: {problem}"
    return Failure.of(Category.CONFIG, message, hint=REMEDY, host_fault="backend")


def _probe_in(folder: Path, backend: BackendSettings, env: Mapping[str, str], mode: str) -> Probe:
    argv = [*backend.command, "sandbox", "-c", f'sandbox_mode="{mode}"', "--", "/bin/echo", _PROBE_WORD]
    try:
        with tempfile.TemporaryDirectory() as temporary:
            done = subprocess.run(
                argv,
                env={**env, "TMPDIR": temporary},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
            )
    except (OSError, subprocess.TimeoutExpired):
        return Probe()  # a missing program or a busy host is no fault of the sandbox
    if done.returncode in (0, _USAGE_ERROR):
        return Probe(works=_PROBE_WORD in done.stdout.decode(errors="replace").splitlines())
    stderr = done.stderr.decode(errors="replace").strip()
    complaint = BROKEN_SANDBOX.search(stderr)
    last_line = stderr.rpartition("\n")[2]
    return Probe(problem=preview(complaint[0] if complaint else last_line) or f"exit code {done.returncode}")


@cache
def _has_user_namespaces() -> bool:
    """Only Linux needs them. A process with threads cannot enter one, so a child tries."""
    if sys.platform != "linux":
        return True
    return subprocess.run([sys.executable, "-IS", "-c", _ENTER_USER_NAMESPACE], capture_output=True).returncode == 0
