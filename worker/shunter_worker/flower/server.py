"""Flower, run in this process, so that no password passes through a command line or Celery's configuration."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import Any, TypeVar

import structlog
from flower.app import Flower
from flower.options import options
from flower.urls import settings as web_settings
from tornado.ioloop import IOLoop, PeriodicCallback

from shunter.errors import InvalidInput
from shunter.http.addresses import server_url
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.connection import address, forbidden
from shunter_worker import logs
from shunter_worker.broker.app import create_app
from shunter_worker.broker.permissions import refused_for_control
from shunter_worker.flower.handlers import JobRedirect, adapted
from shunter_worker.flower.login import Login
from shunter_worker.flower.table import TaskTable
from shunter_worker.redaction import Redactor

log = structlog.get_logger()
T = TypeVar("T")

_MOST_ROWS = 20_000
_CATCH_UP_MILLISECONDS = 1500
_COLUMNS = "uuid,state,received,retries,kwargs,exception,runtime,name,worker"
_FORGET_WORKER_SECONDS = 600  # a restarted worker has a new name, so dead ones would pile up


class _Flower(Flower):  # type: ignore[misc]
    """Flower with our handlers and our table of tasks, both of which read the store."""

    def __init__(self, store: Store, login: Login, dashboard_url: str | None) -> None:
        app = create_app(store.database)
        app.conf.broker_pool_limit = 0  # a kept connection would fail the first click after a Redis restart
        super().__init__(capp=app, options=options, **web_settings)
        self.store = store
        self.login = login
        self.dashboard_url = dashboard_url
        self.add_handlers(".*", [("/job/([0-9a-f]+)", JobRedirect)])
        self.broker_uri = address(store.url)
        self.events.state = TaskTable(store, max_tasks_in_memory=_MOST_ROWS)

    def get_handler_delegate(self, request: Any, target_class: type, *rest: Any, **named: Any) -> Any:
        """Tornado calls this with the handler class that it has chosen for a request."""
        return super().get_handler_delegate(request, adapted(target_class), *rest, **named)

    async def catch_up(self) -> None:
        """Brings the lists of workers and of tasks up to date."""
        for name, worker in self.events.state.workers.data.items():
            if not worker.alive:
                self._show_as_idle(worker)
            elif name not in self.workers:
                # Flower inspects workers only when it starts, and its API knows no others until someone refreshes it.
                self.update_workers(name)
        await self.events.state.end_stale_rows(self.in_thread)

    def _show_as_idle(self, worker: Any) -> None:
        """A killed worker says no goodbye, so its last report of active tasks would stand for ever."""
        worker.active = 0
        metrics = self.events.state.metrics
        metrics.worker_online.labels(worker.hostname).set(0)
        metrics.worker_number_of_currently_executing_tasks.labels(worker.hostname).set(0)
        if worker.hostname in self.workers:
            self.workers[worker.hostname].update(active=[], reserved=[], scheduled=[])

    def in_thread(self, call: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        """Runs a call to the store off the event loop, so that a slow Redis stalls no other request."""
        return asyncio.get_running_loop().run_in_executor(None, call, *arguments)


def serve(settings: Settings, host: str, port: int) -> None:
    """Serves Flower, and returns after SIGTERM or SIGINT."""
    login = Login.for_host(settings, host)
    options.address = host
    options.port = port
    options.tasks_columns = _COLUMNS
    options.purge_offline_workers = _FORGET_WORKER_SECONDS
    with closing(Store(settings)) as store, closing(asyncio.new_event_loop()) as loop:
        store.fleet.workers()  # fails now if Redis is away, or its format is too new
        refused = refused_for_control(store.database)
        if refused:
            raise forbidden(address(store.url), ", ".join(refused))
        logs.configure(settings, Redactor.of(settings, os.environ))
        logging.getLogger("flower.inspector").setLevel(logging.ERROR)  # it warns whenever no worker is up yet
        asyncio.set_event_loop(loop)
        flower = _Flower(store, login, settings.dashboard_url)
        _listen(flower, host, port)
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(signal_number, flower.stop)
        PeriodicCallback(flower.catch_up, _CATCH_UP_MILLISECONDS).start()
        IOLoop.current().add_callback(log.info, "flower_ready", url=server_url(host, port))
        flower.start()


def _listen(flower: _Flower, host: str, port: int) -> None:
    try:
        flower.start_http_server()
    except (OSError, UnicodeError) as error:
        message = f"Flower cannot listen on {host}, port {port}: {_why_not_listening(error)}"
        raise InvalidInput(message, hint="Choose another with --host or --port.") from None


def _why_not_listening(error: OSError | UnicodeError) -> str | None:
    if isinstance(error, socket.gaierror | UnicodeError):
        return "no such address"
    return error.strerror
