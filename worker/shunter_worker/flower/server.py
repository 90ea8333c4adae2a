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

from shunter.errors import InvalidInput, InvalidSettings
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.connection import address
from shunter_worker import logs
from shunter_worker.broker.app import create_app
from shunter_worker.flower.handlers import adapted, is_loopback
from shunter_worker.flower.table import Table
from shunter_worker.redaction import Redactor

log = structlog.get_logger()
T = TypeVar("T")

_ROWS = 20_000
_CATCH_UP_MILLISECONDS = 1500
_COLUMNS = "uuid,state,received,retries,kwargs,exception,runtime,name,worker"
_FORGET_WORKER_SECONDS = 600  # a restarted worker has a new name, so dead ones would pile up


class _Flower(Flower):  # type: ignore[misc]
    def __init__(self, store: Store) -> None:
        app = create_app(store.url)
        app.conf.broker_pool_limit = 0  # a kept connection would fail the first click after a Redis restart
        super().__init__(capp=app, options=options, **web_settings)
        self.store = store
        self.broker_uri = address(store.url)
        self.events.state = Table(store, max_tasks_in_memory=_ROWS)

    def get_handler_delegate(self, request: Any, target_class: type, *rest: Any, **named: Any) -> Any:
        return super().get_handler_delegate(request, adapted(target_class), *rest, **named)

    async def catch_up(self) -> None:
        """Flower inspects workers only when it starts, and its API knows no others until someone refreshes it."""
        for name, worker in self.events.state.workers.data.items():
            if worker.alive and name not in self.workers:
                self.update_workers(name)
        await self.events.state.settle(self.in_thread)

    def in_thread(self, call: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.get_running_loop().run_in_executor(None, call, *arguments)


def serve(settings: Settings, host: str, port: int) -> None:
    """Returns after SIGTERM or SIGINT."""
    options.basic_auth = _logins(settings, host)
    options.address, options.port = host, port
    options.tasks_columns, options.purge_offline_workers = _COLUMNS, _FORGET_WORKER_SECONDS
    with closing(Store(settings)) as store, closing(asyncio.new_event_loop()) as loop:
        store.fleet.workers()  # fails now if Redis is away, or its format is too new
        logs.configure(settings, Redactor.of(settings, os.environ))
        logging.getLogger("flower.inspector").setLevel(logging.ERROR)  # it warns whenever no worker is up yet
        asyncio.set_event_loop(loop)
        flower = _Flower(store)
        _listen(flower, host, port)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, flower.stop)
        PeriodicCallback(flower.catch_up, _CATCH_UP_MILLISECONDS).start()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        IOLoop.current().add_callback(log.info, "flower_ready", url=url)
        flower.start()


def _logins(settings: Settings, host: str) -> list[str]:
    if settings.flower_auth is None:
        if not is_loopback(host):
            raise InvalidInput(
                f"Flower can cancel jobs and stop workers, so it needs a login to listen on {host or 'every address'}",
                hint="Set SHUNTER_FLOWER_AUTH to user:password.",
            )
        return []
    login = settings.flower_auth.get_secret_value()
    if not (all(login.partition(":")) and login.isascii()):  # Flower cannot compare other characters
        raise InvalidSettings("flower_auth must be user:password, in ASCII, with neither part empty")
    return [login]


def _listen(flower: _Flower, host: str, port: int) -> None:
    try:
        flower.start_http_server()
    except (OSError, UnicodeError) as error:
        cause = "no such address" if isinstance(error, socket.gaierror | UnicodeError) else error.strerror
        raise InvalidInput(
            f"Flower cannot listen on {host}, port {port}: {cause}", hint="Choose another with --host or --port."
        ) from None
