"""Whether an attempt's programs run in a sandbox, and what each of them is given there."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal
from urllib.parse import urlsplit

from shunter.model.failures import Category, Failure
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.backends.base import Adapter, AgentRequest
from shunter_worker.process import Bounds, Command, Exit, Watcher, remove_tree
from shunter_worker.rejection import Rejected
from shunter_worker.sandbox.gateway.rules import Rules, redis_destination
from shunter_worker.sandbox.gateway.server import MOST_NAMED
from shunter_worker.sandbox.needs import Needs, UnusableSettings
from shunter_worker.sandbox.plan import HOME, WORKSPACE, Mount, Plan
from shunter_worker.sandbox.run import Outcome, Sandboxes, SandboxUnavailable
from shunter_worker.workspace import Folder

Role = Literal["setup", "agent", "verify"]
"""What a program is to the attempt. Only set-up has the whole network, and only the agent has the provider."""

_AGENT_SCRATCH = "agent"


def is_sandboxed(context: AttemptContext) -> bool:
    """Whether the worker's settings or the job ask for the sandbox."""
    return context.settings.sandbox.mode == "bubblewrap" or context.job.sandbox


def confined(context: AttemptContext, adapter: Adapter, request: AgentRequest) -> AgentRequest:
    """The request for a run in the sandbox, whose private home this fills. Without a sandbox, the request as it is.

    Its HOME is that home as the host sees it, so adapters and readers find the CLI's files as they always do.
    """
    if not is_sandboxed(context):
        return request
    try:
        needs = adapter.needs(request.backend, request.env)
    except UnusableSettings as error:
        message = f"{request.name} cannot run in the sandbox: {error}"
        raise Rejected.of(Category.CONFIG, message, host_fault="backend") from None
    context.needs = needs
    home = context.folder.home
    needs.fill_home(home)
    scratch = context.folder.scratch / _AGENT_SCRATCH
    remove_tree(scratch)  # an earlier run may have left links there, which the adapter would write through
    scratch.mkdir(parents=True)
    env = {**needs.env, "HOME": str(home)}
    backend = request.backend.model_copy(update={"command": needs.command or request.backend.command})
    return replace(request, backend=backend, env=env, scratch=scratch, contained=True, sandbox_cwd=WORKSPACE)


def run_confined(
    context: AttemptContext,
    command: Command,
    bounds: Bounds,
    watcher: Watcher,
    role: Role,
    folder: Folder,
    repository: Repository | None,
    mounts: Sequence[Mount],
) -> Exit:
    """Runs the command in a sandbox. One that passes a cap stops the attempt, and one that cannot start fails it."""
    plan = _plan(context, role, folder, repository)
    plan = replace(plan, mounts=[*plan.mounts, *mounts])
    sandboxes = Sandboxes(context.settings, context.services.supervisor)
    with context.services.workspaces.folder() as own:
        try:
            outcome = sandboxes.run(command, bounds, watcher, plan, own.cwd, on_cap=context.running.stop)
        except SandboxUnavailable as error:
            failure = Failure.of(Category.CONFIG, str(error), hint=error.remedy)
            if context.settings.sandbox.mode == "bubblewrap":  # otherwise the host can still serve other jobs
                failure = failure.model_copy(update={"host_fault": "host"})
            raise Rejected(failure) from None

    _note_network(context, outcome)
    return outcome.exit


def _note_network(context: AttemptContext, outcome: Outcome) -> None:
    notes = [f"The sandbox's gateway could not reach {host}: {cause}" for host, cause in outcome.unreachable.items()]
    for name, reason in outcome.refused.items():
        host = context.services.redactor.mask_all(name)
        if host not in context.refused_hosts and len(context.refused_hosts) < MOST_NAMED:
            context.refused_hosts.append(host)
            notes.append(f"The sandbox refused {host}: {reason}")
    new_notes = [note for note in notes if note not in context.network_notes]
    context.network_notes += new_notes
    context.warnings += new_notes


def _plan(context: AttemptContext, role: Role, folder: Folder, repository: Repository | None) -> Plan:
    sandbox = context.settings.sandbox
    needs = context.needs if role == "agent" else Needs()
    hosts = [*sandbox.hosts, *needs.hosts]
    mounts = _mounts_for(needs)
    services: Sequence[str] = ()
    tools = []
    if repository:
        repo = repository.settings
        hosts += repo.hosts
        services = repo.services
        mounts += map(Mount.in_place, repository.checkout.object_stores)
        tools = [argv for argv in (repo.setup, repo.verify) if argv]
    if role == "agent":
        servers = context.backend.mcp_servers.values()
        tools += [server.argv for server in servers if server.argv]
        for address in (_address_of(server.url) for server in servers if server.url):
            if address.startswith("127.0.0.1:"):
                services = [*services, address]
            else:
                hosts.append(address)
    rules = Rules(
        hosts=hosts,
        private_networks=sandbox.private_networks,
        whole_network=role == "setup",
        services=services,
        provider=needs.provider,
        unneeded_hosts=needs.unneeded_hosts,
        redis=redis_destination(context.settings),
    )
    if role != "agent":
        return Plan(rules, home=folder.home, mounts=mounts, tools=tools)
    writable = context.job.access != "read-only"
    return Plan(rules, writable, folder.home, folder.scratch / _AGENT_SCRATCH, mounts, tools)


def _address_of(url: str) -> str:
    parts = urlsplit(url)
    host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname
    return f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def _mounts_for(needs: Needs) -> list[Mount]:
    mounts = [Mount.in_place(path) for path in needs.system_paths]
    mounts += [Mount(path, HOME / name) for name, path in needs.shown.items()]
    mounts += [Mount(path, HOME / name, writable=True) for name, path in needs.logins.items()]
    return [mount for mount in mounts if os.path.exists(mount.outside)]
