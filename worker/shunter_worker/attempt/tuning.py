"""A job's and a backend's instructions, effort, images and MCP servers, as far as the backend's CLI can take them."""

import os
from dataclasses import replace

from shunter.model.job import EFFORTS
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.backends.base import Adapter, AgentRequest
from shunter_worker.backends.images import sendable
from shunter_worker.workspace.changes.wording import naming


def tuned(context: AttemptContext, adapter: Adapter, request: AgentRequest) -> AgentRequest:
    """The request with what the CLI can honour. Each thing that it cannot becomes a warning."""
    name = context.backend_name
    instructions = "\n\n".join(filter(None, [context.backend.instructions, context.job.instructions]))

    images = sendable(context.images) if adapter.takes_images else ()
    unsent = [image.path for image in context.images if image not in images]
    context.warnings += naming(f"{name} cannot be sent these images, so they are only files in its folder", unsent)

    servers = context.backend.mcp_servers
    if not adapter.takes_mcp_servers:
        context.warnings += naming(f"{name} cannot be given mcp_servers, so it ran without", servers)
    for server, settings in servers.items():
        unset = [variable for variable in (*settings.pass_env, settings.token_env) if variable]
        unset = [variable for variable in unset if variable not in os.environ]
        context.warnings += naming(f"The MCP server {server} lacks variables that this worker does not have", unset)
    return replace(request, instructions=instructions, effort=_effort(context, adapter), images=images)


def _effort(context: AttemptContext, adapter: Adapter) -> str | None:
    """The job's, or else the backend's; or the nearest to it that the CLI has."""
    wanted = context.job.effort or context.backend.effort
    if wanted is None or wanted in adapter.efforts:
        return wanted
    if not adapter.efforts or wanted not in EFFORTS:
        context.warnings.append(f"{context.backend_name} cannot be given an effort, so effort {wanted} was ignored")
        return None
    nearest = min(adapter.efforts, key=lambda effort: abs(EFFORTS.index(effort) - EFFORTS.index(wanted)))
    context.warnings.append(f"{context.backend_name} has no effort {wanted}, so it ran at {nearest}")
    return nearest
