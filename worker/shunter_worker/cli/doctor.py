"""doctor: is this machine ready to run jobs? It calls no model and prints no secret."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

import typer

from shunter.cli import output
from shunter.cli.options import AsJson
from shunter.errors import ShunterError, StoreUnavailable
from shunter.settings.loading import load_settings
from shunter.settings.sections import BackendSettings, Settings
from shunter.store import Store
from shunter.store.connection import address
from shunter.text import preview
from shunter_worker import environment
from shunter_worker.backends.readiness import find_program
from shunter_worker.redaction import Redactor

Status = Literal["ok", "warning", "error"]
_PACKAGES = {"codex": "@openai/codex", "claude": "@anthropic-ai/claude-code", "gemini": "@google/gemini-cli"}


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str


def doctor(as_json: AsJson = False) -> None:
    """Check Redis, each agent CLI, and which credential each would be billed to."""
    settings = load_settings()
    with ThreadPoolExecutor() as pool:
        groups = [_redis(settings), *(_backend(name, backend) for name, backend in settings.backends.items())]
        checks = [check for group in pool.map(list[Check], groups) for check in group]
    checks += _chain(settings, checks)
    if settings.repos and not shutil.which("git"):
        checks.append(Check("git", "error", "not installed, and settings name repositories"))
    redact = Redactor.of(settings, os.environ).mask_all
    checks = [Check(check.name, check.status, redact(check.detail)) for check in checks]

    if as_json:
        output.print_json({"checks": checks})
    else:
        output.table(("check", "status", "detail"), [(check.name, check.status, check.detail) for check in checks])
    if errors := [check.name for check in checks if check.status == "error"]:
        raise typer.Exit(output.NO_REDIS if "redis" in errors else output.FAILED)


def _redis(settings: Settings) -> Iterator[Check]:
    try:
        with closing(Store(settings)) as store:
            info, (workers, _) = store.fleet.server(), store.fleet.workers()
            where = address(store.url) if settings.redis_url else f"embedded, in {settings.home}"
    except ShunterError as error:
        no_server = isinstance(error, StoreUnavailable) and error.code == "no_redis_server"
        advice = "`run` and `demo` use fakeredis, which keeps nothing." if no_server else ""
        yield Check("redis", "warning" if no_server else "error", f"{error.message}. {error.hint} {advice}".strip())
        return
    yield Check("redis", "ok", f"version {info.get('redis_version', 'unknown')}, {where}")
    if not info:
        yield Check("redis settings", "warning", "INFO is forbidden: check persistence and eviction with its host")
        return
    if not info.get("aof_enabled"):
        yield Check("redis persistence", "warning", "appendonly is off, so a Redis restart loses jobs. Turn it on.")
    elif info.get("aof_last_write_status", "ok") != "ok":
        yield Check("redis persistence", "error", "Redis cannot write its append-only file. Free space on its disk.")
    else:
        yield Check("redis persistence", "ok", "appendonly is on")
    eviction = str(info.get("maxmemory_policy", "noeviction"))
    if eviction.startswith("allkeys"):
        detail = f"maxmemory-policy is {eviction}, so a full Redis deletes jobs. Set it to noeviction."
        yield Check("redis eviction", "error", detail)
    else:  # the volatile-* policies evict only keys that expire, and none of Shunter's do
        yield Check("redis eviction", "ok", f"maxmemory-policy is {eviction}")
    if settings.redis_url:
        yield Check("workers", "ok" if workers else "warning", f"{len(workers)} alive")


def _backend(name: str, backend: BackendSettings) -> Iterator[Check]:
    from shunter_worker.backends import adapter_for, key_variables
    from shunter_worker.backends.codex.reader import sandbox_problem
    from shunter_worker.backends.readiness import anchored

    backend, env = anchored(backend), environment.for_backend(backend, os.environ)
    if not (program := find_program(backend, env)):
        advice = f" Install it with `npm install -g {_PACKAGES[backend.type]}`." if backend.type in _PACKAGES else ""
        yield Check(name, "warning", f"{backend.command[0]} is not installed.{advice}")
        return
    if backend.type == "command":  # running it, even for a version, could cost money
        yield Check(name, "ok", program)
        return
    yield _version(name, backend, env, program)
    credential = adapter_for(backend.type).credential(backend, env)
    remarks = [credential.description, credential.warning]
    for variable in key_variables(backend.type):
        if os.environ.get(variable) and variable not in env:
            remarks.append(f"{variable} is set here, but is used only if pass_env under [backends.{name}] names it")
    status: Status = "ok" if credential.found and not credential.warning else "warning"
    yield Check(f"{name} credential", status, ". ".join(remark.rstrip(".") for remark in remarks if remark))
    if backend.type == "codex":
        problem = sandbox_problem(backend, env)
        yield Check(f"{name} sandbox", "warning" if problem else "ok", problem or "it can run commands")


def _version(name: str, backend: BackendSettings, env: Mapping[str, str], program: str) -> Check:
    try:
        with tempfile.TemporaryDirectory() as folder:
            command = [*backend.command, "--version"]
            done = subprocess.run(command, env=env, cwd=folder, input=b"", capture_output=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Check(name, "warning", f"{program} does not run: {error}")
    said = preview((done.stdout or done.stderr).decode(errors="replace"), 120)
    if done.returncode:
        return Check(name, "warning", f"`{program} --version` exited with {done.returncode}: {said}")
    return Check(name, "ok", f"{said}, at {program}")


def _chain(settings: Settings, checks: list[Check]) -> Iterator[Check]:
    route = " → ".join(settings.chain)
    statuses = {check.name: check.status for check in checks}
    running = [name for name in settings.chain if statuses.get(name) == "ok"]
    if unknown := [name for name in settings.chain if name not in settings.backends]:
        yield Check("chain", "error", f"{route}: settings define no backend named {', '.join(unknown)}")
    elif not running:
        yield Check("chain", "error", f"{route}: none of them runs here. `shunter demo` needs none.")
    elif all(statuses.get(f"{name} credential") == "warning" for name in running):
        yield Check("chain", "warning", f"{route}: each that runs here has a credential warning, above.")
    else:
        yield Check("chain", "ok", route)
