"""codex's own sandbox, which cannot start on a host that forbids user namespaces."""

import re
import subprocess
import tempfile
from collections.abc import Mapping

from shunter.settings.sections import BackendSettings
from shunter.text import preview

BROKEN_SANDBOX = re.compile(r"^bwrap: .*|^.{0,80}(?:error running landlock|sandbox-exec: sandbox_apply).*", re.M)
"""The line that a command prints when the sandbox itself failed to start."""

_PROBE_SECONDS = 20


def sandbox_problem(backend: BackendSettings, env: Mapping[str, str]) -> str | None:
    """Why codex's sandbox cannot run a command on this host, or None if it can. No model is called."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                [*backend.command, "sandbox", "--", "true"],
                env={**env, "TMPDIR": folder},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"`codex sandbox` did not run: {preview(str(error))}"
    if done.returncode == 0:
        return None
    stderr = done.stderr.decode(errors="replace").strip()
    broken = BROKEN_SANDBOX.search(stderr)
    if broken:
        return preview(broken[0])
    last_line = stderr.rpartition("\n")[2]
    return preview(last_line) or f"exit code {done.returncode}"
