"""doctor: is this machine ready to run jobs? It calls no model and prints no secret."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any

import typer

from shunter.cli import output
from shunter.cli.options import AsJson
from shunter.client.findings import about_archive, about_memory, about_receiver
from shunter.errors import ShunterError, StoreUnavailable
from shunter.model.backend_types import BACKEND_TYPES
from shunter.model.fleet import RedisMemory
from shunter.model.pools import backends_of
from shunter.settings.backends import BackendSettings
from shunter.settings.loading import load_settings
from shunter.settings.sections import Settings
from shunter.store import Store, access
from shunter.store.connection import address
from shunter.store.notifications import Notifications
from shunter.text import preview, span
from shunter_worker import environment
from shunter_worker.backends import adapter_for
from shunter_worker.backends.base import Check, InstalledBackend
from shunter_worker.backends.checks import credential_check_name, sandbox_check_name
from shunter_worker.backends.readiness import anchored, find_program
from shunter_worker.broker import permissions
from shunter_worker.cli import sandbox_checks
from shunter_worker.notifications.receivers import Receiver
from shunter_worker.publishing import forges
from shunter_worker.publishing.errors import PublishFailed
from shunter_worker.redaction import Redactor
from shunter_worker.workspace.git_version import OLDEST_FOR_CHECKOUTS, too_old, too_old_to_merge

_MOST_SKEW_SECONDS = 60


def doctor(as_json: AsJson = False) -> None:
    """Check Redis, git, the sandbox, each agent CLI, and which credential each would be billed to."""
    settings = load_settings()
    redactor = Redactor.of(settings, os.environ)
    checks = [replace(check, detail=redactor.mask_all(check.detail)) for check in _all_checks(settings)]

    if as_json:
        output.print_json({"checks": checks})
    else:
        output.table(("check", "status", "detail"), [(check.name, check.status, check.detail) for check in checks])
    failed = [check.name for check in checks if check.status == "error"]
    if "redis" in failed:
        raise typer.Exit(output.NO_REDIS)
    if failed:
        raise typer.Exit(output.FAILED)


def _all_checks(settings: Settings) -> list[Check]:
    # Each group is a generator, which does its work when the pool lists it. A CLI takes seconds to start.
    groups = [_redis_checks(settings), sandbox_checks.host_checks(settings)]
    groups += [_backend_checks(settings, name) for name in settings.backends]
    groups += [_prices_checks(name, backend) for name, backend in settings.backends.items()]
    groups.append(_forge_checks(settings))
    groups.append(_notify_checks(settings))
    with ThreadPoolExecutor() as pool:
        checks = [check for group in pool.map(list[Check], groups) for check in group]
    checks += [_pool_check(name, members, checks) for name, members in settings.pool_members.items()]
    checks.append(_chain_check(settings, checks))
    checks.append(_git_check(settings))
    return checks


def _git_check(settings: Settings) -> Check:
    """Only jobs on a repository need git, so a lack is an error only where the settings name one."""
    try:
        done = subprocess.run(["git", "--version"], input="", capture_output=True, text=True, check=True)
    except FileNotFoundError:
        unusable: str | None = "not installed, so no job can work on a repository"
    except (OSError, subprocess.CalledProcessError) as error:
        unusable = f"does not run: {error}"
    else:
        unusable = too_old(done.stdout, OLDEST_FOR_CHECKOUTS, "Jobs on a repository")
    if unusable:
        return Check("git", "error" if settings.repos else "warning", unusable)
    cannot_merge = too_old_to_merge(done.stdout)
    if cannot_merge:
        return Check("git", "warning", cannot_merge)
    return Check("git", "ok", preview(done.stdout))


def _forge_checks(settings: Settings) -> Iterator[Check]:
    """Whether each token is there. The forge is not asked."""
    for name, repo in settings.repos.items():
        if repo.allow_publish and repo.forge:
            try:
                forges.token_of(repo.forge)
            except PublishFailed as error:
                yield Check(f"{name} forge", "error", f"{error.message}. {error.hint}")
            else:
                yield Check(f"{name} forge", "ok", f"{repo.forge.type}, with the token in {repo.forge.token_env}")


def _notify_checks(settings: Settings) -> Iterator[Check]:
    """Whether Apprise can use each URL. Nothing is sent."""
    for place, url in enumerate(settings.notify.urls, 1):
        try:
            receiver = Receiver(url.get_secret_value(), place)
        except ShunterError as error:
            yield Check(f"notify {place}", "error", f"{error.message}. {error.hint}")
        else:
            yield Check(f"notify {place}", "ok", f"well formed, and known as {receiver.id}")
    if settings.notify.urls and not settings.dashboard_url:
        yield Check("notify links", "warning", "Messages have no link unless dashboard_url is set, as `up` does.")


def _redis_checks(settings: Settings) -> Iterator[Check]:
    try:
        with closing(Store(settings)) as store:
            info = store.fleet.server()
            workers, _ = store.fleet.workers()
            memory = store.fleet.memory()
            checks = [_archive_check(store), _permissions_check(store, settings, info), _clock_check(store)]
            for finding in map(about_receiver, Notifications(store.database).failing()):
                checks.append(Check("notify delivery", "warning", f"{finding.title}. {finding.advice}"))
            where = address(store.url) if settings.redis_url else f"embedded, in {settings.home}"
    except ShunterError as error:
        yield _no_redis(error)
        return
    yield Check("redis", "ok", f"{_release(info)}, {where}")
    yield from checks
    if memory is None:
        yield Check("redis settings", "warning", "INFO is forbidden: check memory and persistence with its host")
        return
    yield _persistence_check(info)
    yield _eviction_check(memory)
    yield _memory_check(memory)
    if settings.redis_url:  # on the embedded Redis, each command starts a worker for itself
        yield Check("workers", "ok" if workers else "warning", f"{len(workers)} alive")


def _release(info: Mapping[str, Any]) -> str:
    if "valkey_version" in info:  # its `redis_version` is always that of the Redis from which it forked
        return f"Valkey {info['valkey_version']}"
    return f"version {info.get('redis_version', 'unknown')}"


def _archive_check(store: Store) -> Check:
    """Whether this host can write to the archive, and whether the fleet is keeping up."""
    status = store.fleet.archive()
    url = store.archive.url
    if url:
        try:
            store.archive.probe()
        except ShunterError as error:
            return Check("archive", "error", f"{error.message}. {error.hint}")
    findings = about_archive(status)
    if findings:
        return Check("archive", "warning", f"{findings[0].title}. {findings[0].advice}")
    if status:
        return Check("archive", "ok", f"{url or status.url}, with a backlog of {status.backlog}")
    return Check("archive", "ok", url or "none, so Redis keeps every log and patch. Set [archive] for real jobs.")


def _no_redis(error: ShunterError) -> Check:
    detail = f"{error.message}. {error.hint}"
    if isinstance(error, StoreUnavailable) and error.code == "no_redis_server":
        return Check("redis", "warning", f"{detail} `run` and `demo` use fakeredis, which keeps nothing.")
    return Check("redis", "error", detail.strip())


def _persistence_check(info: Mapping[str, Any]) -> Check:
    name = "redis persistence"
    if not info.get("aof_enabled"):
        return Check(name, "warning", "appendonly is off, so a Redis restart loses jobs. Turn it on.")
    if info.get("aof_last_write_status", "ok") != "ok":
        return Check(name, "error", "Redis cannot write its append-only file. Free space on its disk.")
    return Check(name, "ok", "appendonly is on")


def _eviction_check(memory: RedisMemory) -> Check:
    policy = f"maxmemory-policy is {memory.eviction_policy}"
    if memory.evicts_jobs:
        return Check("redis eviction", "error", f"{policy}, so a full Redis deletes jobs. Set it to noeviction.")
    return Check("redis eviction", "ok", policy)


def _memory_check(memory: RedisMemory) -> Check:
    name = "redis memory"
    for finding in about_memory(memory):
        if finding.key == "memory":
            return Check(name, "error" if finding.tone == "bad" else "warning", f"{finding.title}. {finding.advice}")
    used = f"{memory.used_bytes / 2**20:,.1f} MiB used"
    if memory.headroom_bytes is None:
        return Check(name, "ok", f"{used}, with no maxmemory")
    return Check(name, "ok", f"{used}, and {memory.headroom_bytes / 2**20:,.1f} MiB left")


def _permissions_check(store: Store, settings: Settings, info: Mapping[str, Any]) -> Check:
    name = "redis permissions"
    try:
        permissions.require_queues(store.database, settings.queues)
    except StoreUnavailable as error:
        return Check(name, "error", f"{error.message}. {error.hint}")
    refused = access.refused(store.database, ["PUBLISH shunter:changes 0", "SUBSCRIBE shunter:changes"])
    refused += permissions.refused_for_control(store.database)
    if refused:
        detail = "Jobs run, but without these channels waits have to poll and Flower cannot work."
        return Check(name, "warning", f"The ACL forbids {', '.join(refused)}. {detail} See docs/redis.md.")
    user = store.database.redis.connection_pool.connection_kwargs.get("username")
    if user not in (None, "default") and str(info.get("redis_version")).startswith("6."):
        detail = "Compare its ACL with the one in docs/redis.md."
        return Check(name, "warning", f"Redis 6 cannot be asked what the user {user} may do. {detail}")
    return Check(name, "ok", "nothing that Shunter needs is known to be forbidden")


def _clock_check(store: Store) -> Check:
    skew_seconds = abs(store.fleet.clock_seconds() - time.time())
    if skew_seconds < _MOST_SKEW_SECONDS:
        return Check("clock", "ok", "agrees with Redis's")
    detail = "Workers go by Redis's, which must be right; logins and object stores go by this host's."
    return Check("clock", "warning", f"{span(skew_seconds)} away from Redis's. {detail}")


def _backend_checks(settings: Settings, name: str) -> Iterator[Check]:
    backend = settings.backends[name]
    adapter = adapter_for(backend.type)
    env = environment.for_backend(backend, os.environ)
    backend = anchored(backend)
    program = find_program(backend, env)
    if program:
        installed = InstalledBackend(name, backend, env, program, settings.sandbox.mode != "off")
        yield from adapter.checks(installed)
        yield from sandbox_checks.backend_checks(settings, installed)
        dropped = environment.dropped(settings, name, os.environ)
        if dropped:
            yield Check(f"{name} environment", "warning", dropped)
    else:
        yield Check(name, "warning", f"{backend.command[0]} is not installed. {adapter.install_hint}".rstrip())


def _prices_checks(name: str, backend: BackendSettings) -> Iterator[Check]:
    if not backend.daily_cost_usd or BACKEND_TYPES[backend.type].reports_cost:
        return
    if not BACKEND_TYPES[backend.type].prints_events:
        yield Check(f"{name} prices", "warning", "daily_cost_usd can never be reached: a command reports no usage.")
    elif backend.prices is None:
        detail = f"daily_cost_usd can never be reached: {backend.type} reports no cost."
        yield Check(f"{name} prices", "warning", f"{detail} Set prices under [backends.{name}].")


def _pool_check(name: str, members: tuple[str, ...], checks: list[Check]) -> Check:
    """Which of a pool's members run here, going by their own checks."""
    statuses = {check.name: check.status for check in checks}
    missing = [member for member in members if statuses.get(member) != "ok"]
    if missing:
        return Check(f"pool {name}", "warning", f"{', '.join(members)}: this host cannot run {', '.join(missing)}")
    return Check(f"pool {name}", "ok", ", ".join(members))


def _chain_check(settings: Settings, checks: list[Check]) -> Check:
    """Whether a job on the default chain could run, going by the backends' own checks."""
    chain = " → ".join(settings.chain)
    backends = backends_of(settings.chain, settings.pool_members)
    unknown = [name for name in backends if name not in settings.backends]
    if unknown:
        return Check("chain", "error", f"{chain}: settings define no backend named {', '.join(unknown)}")
    statuses = {check.name: check.status for check in checks}
    runnable = [name for name in backends if statuses.get(name) == "ok"]
    runnable = [name for name in runnable if statuses.get(sandbox_check_name(name)) != "warning"]
    if not runnable:
        return Check("chain", "error", f"{chain}: none of them runs here. `shunter demo` needs none.")
    if all(statuses.get(credential_check_name(name)) == "warning" for name in runnable):
        return Check("chain", "warning", f"{chain}: each that runs here has a credential warning, above.")
    return Check("chain", "ok", chain)
