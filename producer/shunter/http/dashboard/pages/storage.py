"""The page that says how much room Redis has left, and how the archive keeps up."""

from fastapi import Response

from shunter.client.findings import about_archive, about_memory
from shunter.errors import Forbidden
from shunter.http.dashboard.endpoint import PageRequest


async def page(request: PageRequest) -> Response:
    """Only for the fleet's operator."""
    if request.tenant:
        raise Forbidden(
            f"Every tenant shares Redis and the archive, so the tenant {request.tenant} cannot see them",
            hint="Use an operator's token that has no tenant.",
        )
    overview = await request.client.overview()
    findings = [*about_memory(overview.memory), *about_archive(overview.archive)]
    return await request.render("storage.html", overview=overview, findings=findings)
