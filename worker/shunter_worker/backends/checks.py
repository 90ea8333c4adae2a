"""The checks of `shunter doctor` that suit any agent CLI. Each adapter chooses among them, and adds its own."""

import subprocess
import tempfile

from shunter.text import preview
from shunter_worker.backends.base import Adapter, Check, InstalledBackend

_VERSION_SECONDS = 30
_VERSION_CHARS = 120


def version_check(installed: InstalledBackend) -> Check:
    """Whether the program runs at all, and which version it is."""
    name, program = installed.name, installed.program
    try:
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                [*installed.settings.command, "--version"],
                env=installed.env,
                cwd=folder,
                input=b"",
                capture_output=True,
                timeout=_VERSION_SECONDS,
                check=False,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Check(name, "warning", f"{program} does not run: {error}")
    printed = preview((done.stdout or done.stderr).decode(errors="replace"), _VERSION_CHARS)
    if done.returncode:
        return Check(name, "warning", f"`{program} --version` exited with {done.returncode}: {printed}")
    return Check(name, "ok", f"{printed}, at {program}")


def credential_check(installed: InstalledBackend, adapter: Adapter) -> Check:
    """Which credential would be billed."""
    name = installed.name
    credential = adapter.credential(installed.settings, installed.env)
    remarks = [credential.description]
    if credential.warning:
        remarks.append(credential.warning)
    detail = ". ".join(remark.rstrip(".") for remark in remarks)
    if credential.found and not credential.warning:
        return Check(credential_check_name(name), "ok", detail)
    return Check(credential_check_name(name), "warning", detail)


def credential_check_name(backend_name: str) -> str:
    """The name of the row that `credential_check` gives."""
    return f"{backend_name} credential"


def sandbox_check_name(backend_name: str) -> str:
    """The name of the row that says whether the CLI's own sandbox can run commands."""
    return f"{backend_name} sandbox"
