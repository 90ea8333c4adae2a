"""The operator's dashboard: server-rendered pages and forms over `AsyncClient`."""

from fastapi import FastAPI

from shunter.client.aio import AsyncClient
from shunter.http.auth import Tokens
from shunter.http.dashboard import actions, job, rendering
from shunter.http.dashboard.endpoint import endpoint
from shunter.http.dashboard.pages import (
    approvals,
    batches,
    job_list,
    login,
    overview,
    schedules,
    spending,
    storage,
    triage,
    workers,
)
from shunter.http.dashboard.recent_jobs import RecentJobs

__all__ = ["install"]

_PUBLIC_ROUTES = (
    ("GET", "/login", login.form),
    ("POST", "/login", login.log_in),
    ("POST", "/logout", login.log_out),
)
OPERATOR_ROUTES = (
    ("GET", "/", overview.page),
    ("GET", "/jobs", job_list.page),
    ("GET", "/jobs/{id}", job.page),
    ("GET", "/jobs/{id}/download/{part}", job.download),
    ("GET", "/jobs/{id}/diff", job.diff),
    ("GET", "/jobs/{id}/artifacts/{path:path}", job.artifact),
    ("GET", "/jobs/{id}/steps", job.steps_page),
    ("GET", "/jobs/{id}/log", job.raw_log),
    ("GET", "/jobs/{id}/prompt", job.given_prompt),
    ("GET", "/jobs/{id}/follow-up", job.follow_up_form),
    ("POST", "/jobs/{id}/follow-up", job.follow_up),
    ("GET", "/jobs/{id}/delete", job.confirm_delete),
    ("POST", "/jobs/{id}/delete", job.delete),
    ("POST", "/jobs/{id}/resend", actions.resend_webhook),
    ("POST", "/jobs/{id}/retry", actions.retry),
    ("POST", "/jobs/{id}/approve", actions.approve),
    ("POST", "/jobs/{id}/cancel", actions.cancel),
    ("POST", "/jobs/{id}/acknowledge", actions.acknowledge),
    ("GET", "/retry", triage.confirm_retry),
    ("POST", "/retry", triage.retry),
    ("GET", "/acknowledge", triage.confirm_acknowledge),
    ("POST", "/acknowledge", triage.acknowledge),
    ("GET", "/spending", spending.page),
    ("GET", "/stats", spending.compare_backends),
    ("GET", "/cancel", triage.confirm_cancel),
    ("POST", "/cancel", triage.cancel),
    ("GET", "/batches", batches.list_page),
    ("GET", "/batches/{id}", batches.batch_page),
    ("GET", "/jobs/{id}/pipeline", batches.pipeline_page),
    ("GET", "/approvals", approvals.page),
    ("GET", "/schedules", schedules.page),
    ("POST", "/schedules/{name}/pause", schedules.pause),
    ("POST", "/schedules/{name}/resume", schedules.resume),
    ("POST", "/schedules/{name}/run", schedules.run),
    ("GET", "/schedules/{name}/remove", schedules.confirm_remove),
    ("POST", "/schedules/{name}/remove", schedules.remove),
    ("GET", "/workers", workers.page),
    ("GET", "/storage", storage.page),
    ("POST", "/backends/{name}/pause", actions.pause),
    ("POST", "/backends/{name}/resume", actions.resume),
    ("POST", "/backends/{name}/unpause", actions.unpause),
)


def install(app: FastAPI, client: AsyncClient, tokens: Tokens) -> None:
    """Serves the dashboard at `/`."""
    app.state.proposals = approvals.Proposals()
    app.state.recent_jobs = RecentJobs()
    for routes, public in ((_PUBLIC_ROUTES, True), (OPERATOR_ROUTES, False)):
        for method, path, view in routes:
            app.add_route(path, endpoint(view, client, tokens, public=public), [method], include_in_schema=False)
    app.add_route("/static/{name}", rendering.asset, ["GET"], include_in_schema=False)
