"""Changes to Flower's request handlers."""

from functools import cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from flower.api import control, tasks
from flower.views import BaseHandler, monitor
from tornado.web import HTTPError

from shunter.errors import JobNotFound, StoreUnavailable
from shunter_worker.broker.app import celery_queue
from shunter_worker.broker.remote_control import cancel_task

_SENDERS = (tasks.TaskApply, tasks.TaskAsyncApply, tasks.TaskSend)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class _Guarded(BaseHandler):  # type: ignore[misc]
    """With no login, Flower either turns its API off or opens it to every web page. This opens it to local callers."""

    def set_default_headers(self) -> None:
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("X-Frame-Options", "DENY")

    def check_xsrf_cookie(self) -> None:
        site, origin = self.request.headers.get("Sec-Fetch-Site"), self.request.headers.get("Origin")
        if site != "same-origin" and (site or (origin and urlsplit(origin).netloc != self.request.host)):
            raise HTTPError(403, "Requests from another site are refused")

    def prepare(self) -> None:
        if isinstance(self, monitor.Healthcheck):
            return
        if self.application.options.basic_auth:
            self.get_current_user()  # raises 401; Flower itself leaves /metrics open
        elif not is_loopback(self.request.host_name):  # a web page can point a name of its own at 127.0.0.1
            raise HTTPError(403, "Without flower_auth, Flower answers only as localhost or a loopback address")
        if isinstance(self, _SENDERS):
            raise HTTPError(403, "Flower does not send Shunter's tasks. Use `shunter submit` or `shunter retry`")

    def get_broker(self) -> "_Queues":
        return _Queues(self.application)


class _Queues:
    """For the Broker tab. Flower's own reader would need the password, and knows fewer forms of URL."""

    def __init__(self, flower: Any) -> None:
        self._flower = flower

    async def queues(self, served: list[str]) -> list[dict[str, Any]]:
        try:
            overview = await self._flower.in_thread(self._flower.store.fleet.overview)
        except StoreUnavailable as error:
            raise HTTPError(503, "%s", error.message) from None
        depths = dict.fromkeys(served, 0) | {celery_queue(name): depth for name, depth in overview.queues.items()}
        return [{"name": name, "messages": depth, "messages_ready": depth} for name, depth in sorted(depths.items())]


class _Revoke(control.TaskRevoke):  # type: ignore[misc]
    """Cancels in the store. A broadcast would report success even if no worker heard it."""

    async def post(self, task_id: str) -> None:
        try:
            message = await self.application.in_thread(cancel_task, self.application.store, task_id, "Flower")
        except (JobNotFound, StoreUnavailable) as error:
            raise HTTPError(404 if isinstance(error, JobNotFound) else 503, "%s", error.message) from None
        self.write({"message": message})


@cache
def adapted(handler: type) -> type:
    if not issubclass(handler, BaseHandler):  # static files
        return handler
    return type(handler.__name__, (_Guarded, _Revoke if handler is control.TaskRevoke else handler), {})
