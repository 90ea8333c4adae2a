"""Changes to Flower's request handlers."""

from functools import cache
from html import escape
from typing import Any
from urllib.parse import urlsplit

from flower.api import control, tasks
from flower.views import BaseHandler, monitor
from flower.views.tasks import TaskView
from tornado.web import HTTPError

from shunter.errors import JobNotFound, StoreUnavailable
from shunter.http.addresses import is_loopback
from shunter_worker.broker.app import celery_queue
from shunter_worker.broker.remote_control import cancel_task
from shunter_worker.broker.task_events import job_id_of

_TASK_SENDERS = (tasks.TaskApply, tasks.TaskAsyncApply, tasks.TaskSend)
_TASK_ACTIONS = b'<div class="detail-actions">'  # in Flower's task.html, which has no block to add to


class _CheckedHandler(BaseHandler):  # type: ignore[misc]
    """With no login, Flower either turns its API off or opens it to every web page. This opens it to local callers."""

    def set_default_headers(self) -> None:
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("X-Frame-Options", "DENY")

    def check_xsrf_cookie(self) -> None:
        """Tornado calls this before a change. Scripts have no cookie, so it goes by what a browser says instead."""
        if self._from_another_site():
            raise HTTPError(403, "Requests from another site are refused")

    def _from_another_site(self) -> bool:
        site = self.request.headers.get("Sec-Fetch-Site")
        if site:
            return bool(site != "same-origin")
        origin = self.request.headers.get("Origin")
        if origin:
            return bool(urlsplit(origin).netloc != self.request.host)
        return False

    def prepare(self) -> None:
        """Tornado calls this before every request."""
        if isinstance(self, monitor.Healthcheck):
            return
        login = self.application.login
        if login.required:
            if not login.accepts(self.request.headers.get("Authorization", "")):
                raise HTTPError(401)
        elif not is_loopback(self.request.host_name):  # a web page can point a name of its own at 127.0.0.1
            raise HTTPError(403, "Without flower_auth, Flower answers only as localhost or a loopback address")
        if isinstance(self, _TASK_SENDERS):
            raise HTTPError(403, "Flower does not send Shunter's tasks. Use `shunter submit` or `shunter retry`")

    def get_broker(self) -> "_QueueReader":
        return _QueueReader(self.application)


class _QueueReader:
    """For the Broker tab. Flower's own reader would need the password, and knows fewer forms of URL."""

    def __init__(self, flower: Any) -> None:
        self._flower = flower

    async def queues(self, served: list[str]) -> list[dict[str, Any]]:
        """The depth of each queue that has a worker or a job, by its Celery name."""
        try:
            overview = await self._flower.in_thread(self._flower.store.fleet.overview)
        except StoreUnavailable as error:
            raise HTTPError(503, "%s", error.message) from None
        depths = dict.fromkeys(served, 0)
        for name, depth in overview.queues.items():
            depths[celery_queue(name)] = depth
        return [{"name": name, "messages": depth, "messages_ready": depth} for name, depth in sorted(depths.items())]


class _Revoke(control.TaskRevoke):  # type: ignore[misc]
    """Cancels in the store. A broadcast would report success even if no worker heard it."""

    async def post(self, task_id: str) -> None:
        try:
            message = await self.application.in_thread(cancel_task, self.application.store, task_id, "Flower")
        except JobNotFound as error:
            raise HTTPError(404, "%s", error.message) from None
        except StoreUnavailable as error:
            raise HTTPError(503, "%s", error.message) from None
        self.write({"message": message})


class _TaskPage(TaskView):  # type: ignore[misc]
    """Adds a link to the task's job in the dashboard."""

    def render_string(self, template_name: str, **values: Any) -> bytes:
        page: bytes = super().render_string(template_name, **values)
        if template_name != "task.html" or not self.application.dashboard_url:
            return page
        url = f"{self.application.dashboard_url}/jobs/{job_id_of(values['task'].uuid)}"
        link = f'<a class="btn btn-outline-secondary" href="{escape(url)}">Open the job in Shunter</a>'
        return page.replace(_TASK_ACTIONS, _TASK_ACTIONS + link.encode(), 1)


class JobRedirect(BaseHandler):  # type: ignore[misc]
    """`/job/ID` leads to the job's latest row. The dashboard links here, as it does not know tasks' ids."""

    def get(self, job_id: str) -> None:
        """Tornado calls this with the id from the path."""
        rows = [row for row in self.application.events.state.tasks.data.values() if job_id_of(row.uuid) == job_id]
        if not rows:
            raise HTTPError(404, "Flower has no task of that job. It keeps only the latest ones since it started")
        latest = max(rows, key=lambda row: getattr(row, "attempt", 0))
        self.redirect(self.reverse_url("task", latest.uuid))


_REPLACEMENTS: dict[type, type] = {control.TaskRevoke: _Revoke, TaskView: _TaskPage}


@cache
def adapted(handler: type) -> type:
    """One of Flower's handler classes, with our checks in front of it."""
    if not issubclass(handler, BaseHandler):  # static files
        return handler
    return type(handler.__name__, (_CheckedHandler, _REPLACEMENTS.get(handler, handler)), {})
