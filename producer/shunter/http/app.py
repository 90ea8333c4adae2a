"""The web application. It holds no rules of its own: every route calls the client."""

import asyncio
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from shunter.client.aio import AsyncClient
from shunter.http import dashboard, problems
from shunter.http.auth import Tokens
from shunter.http.request_checks import RequestChecks, body_limit_bytes
from shunter.http.request_log import RequestLog
from shunter.http.routes import artifacts, batches, builds, bulk, events, fleet, health, jobs, schedules, steps
from shunter.settings.installation import distribution


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the schema that `problems.documented` refers to. No route returns it, so FastAPI does not find it."""
        document = super().openapi()
        document["components"]["schemas"]["Problem"] = problems.Problem.model_json_schema(mode="serialization")
        return document


def create_app(client: AsyncClient) -> FastAPI:
    """The API and the dashboard over a client. Opens no connection.

    Setting the event `app.state.stopping` ends the long waits and event streams.
    """
    tokens = Tokens(client.settings)
    app = _Application(
        title="Shunter",
        summary="A durable job queue for coding-agent CLIs.",
        version=version(distribution()),
        docs_url=None,  # both viewers load scripts from other sites
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.client = client
    app.state.tokens = tokens
    app.state.stopping = asyncio.Event()

    problems.install(app)
    for routes in (jobs, steps, artifacts, batches, builds, bulk, schedules, events, fleet, health):
        app.include_router(routes.router)
    dashboard.install(app, client, tokens)

    # The last one added sees a request first, so a request that the checks refuse is logged too.
    limit_bytes = body_limit_bytes(client.settings.limits)
    app.add_middleware(RequestChecks, loopback_only=not tokens.required, limit_bytes=limit_bytes)
    app.add_middleware(RequestLog)
    return app
