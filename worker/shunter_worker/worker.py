"""A worker process: start, serve until a signal comes, drain, stop."""

import gc
import os
import signal
import socket
import threading
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Any

import structlog
from celery.worker import state as celery_state

from shunter.errors import InvalidSettings, StoreUnavailable, unknown_name
from shunter.model.failures import Category, Failure
from shunter.model.fleet import WorkerInfo
from shunter.settings.sections import LOCAL_QUEUE_PREFIX, Settings
from shunter.store import Store
from shunter.submission.known_names import known_names_of
from shunter_worker import logs
from shunter_worker.attempt import Executor
from shunter_worker.attempt.services import WorkerServices
from shunter_worker.background.periodic import Periodic
from shunter_worker.background.sweeper import Sweeper
from shunter_worker.background.webhooks import WebhookSender, signing_key
from shunter_worker.broker import remote_control
from shunter_worker.broker.app import celery_queue, create_app
from shunter_worker.broker.job_tasks import register_tasks
from shunter_worker.broker.submit_task import register_inbox
from shunter_worker.broker.transport import Consumer, Pool, wake_event_loop

log = structlog.get_logger()

_HAND_BACK_SECONDS = 10  # after the drain: to end the agents and record that
_HANDED_BACK = Failure.of(Category.INTERRUPTED, "The worker stopped, and handed the job back")


class Worker:
    """A `private` worker serves one command: producers do not rely on its names, and it retries a login at once."""

    def __init__(self, settings: Settings, *, private: bool = False) -> None:
        check_chains(settings)
        signing_key(settings.webhooks)
        self._settings = settings
        self._private = private
        self._name = f"shunter-{os.getpid()}@{socket.gethostname()}"
        self._started_at = datetime.now(UTC)
        self._stop_requests = 0

    def serve(self) -> None:
        """Returns after SIGTERM or SIGINT, once running jobs have finished or been handed back."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._request_stop)
        with ExitStack() as stack:
            self._store = Store(self._settings)
            stack.callback(self._store.close)
            self._store.fleet.workers()  # fails now if Redis is away, or its format is too new
            toolkit = WorkerServices.open(self._settings, self._store)
            stack.callback(toolkit.close)
            logs.configure(self._settings, toolkit.redactor)
            self._attempts = Executor(toolkit, self._name, probe_auth=self._private)
            controller = self._controller()
            stack.callback(self._leave)
            self._start_chores(toolkit, controller.consumer, stack)
            threading.Thread(target=self._drain, args=[controller], name="drain", daemon=True).start()
            gc.freeze()  # what is loaded by now stays, so the collector need not walk it again and again
            controller.start()
        if not self._stop_requests:
            raise SystemExit("The worker stopped by itself; its log says why")
        log.info("worker_stopped")

    def _controller(self) -> Any:
        settings = self._settings
        app = create_app(self._store.url)
        register_tasks(app, settings, self._attempts, lambda: controller.consumer.event_dispatcher)
        register_inbox(app, settings, self._store)
        remote_control.install(self._store, self._request_drain)
        context = {"worker": self._name, "queues": ",".join(settings.queues), "concurrency": settings.concurrency}
        controller: Any = app.WorkController(
            hostname=self._name,
            pool_cls=Pool,
            consumer_cls=Consumer,
            concurrency=settings.concurrency,
            queues=[celery_queue(queue) for queue in settings.queues],
            without_mingle=True,
            without_gossip=True,
            ready_callback=lambda _: log.info("worker_ready", **context),
        )
        return controller

    def _start_chores(self, toolkit: WorkerServices, consumer: Consumer, stack: ExitStack) -> None:
        settings, holds, ended = self._settings, self._attempts.holds, threading.Event()
        uptime_seconds = self._store.fleet.server().get("uptime_in_seconds", settings.lease_seconds)
        sweeper = Sweeper(settings, toolkit.leases, uptime_seconds)
        courier = WebhookSender(settings, self._store, toolkit.redactor)
        stack.callback(courier.close)
        self._announce()  # before the first claim, so that backends' limits already hold
        chores = [
            Periodic("renew", min(0.5, settings.lease_seconds / 5), holds.renew, ended),
            Periodic("ship_logs", 0.25, holds.ship_logs, ended),
            Periodic("events", 0.2, consumer.send_events, ended),
            Periodic("sweep", 0.2, sweeper.sweep, ended),
            Periodic("webhooks", 0.25, courier.dispatch, ended),
            Periodic("purge", min(60, settings.retention_days * 86400 / 2), sweeper.purge, ended),
            Periodic("announce", min(2, settings.lease_seconds / 4), self._announce, ended),
        ]
        for chore in chores:
            chore.start()
            stack.callback(chore.join, 1)
        stack.callback(ended.set)

    def _announce(self) -> None:
        settings = self._settings
        info = WorkerInfo(
            name=self._name,
            queues=settings.queues,
            concurrency=settings.concurrency,
            running=len(self._attempts.holds.all()),
            draining=self._attempts.draining.is_set(),
            private=self._private,
            max_access=settings.max_access,
            started_at=self._started_at,
            catalog=known_names_of(settings),
        )
        limits = {name: backend.max_concurrency for name, backend in settings.backends.items()}
        self._store.fleet.announce(info, limits, settings.lease_seconds)

    def _leave(self) -> None:
        with suppress(StoreUnavailable):
            own_queues = [queue for queue in self._settings.queues if queue.startswith(LOCAL_QUEUE_PREFIX)]
            self._store.fleet.leave(self._name, own_queues)

    def _request_stop(self, *_: object) -> None:
        self._stop_requests += 1  # a signal handler may take no lock

    def _request_drain(self) -> None:
        self._stop_requests = self._stop_requests or 1  # a second click must not end paid work

    def _drain(self, controller: Any) -> None:
        """The first signal lets running jobs finish for `drain_seconds`. A second ends that wait."""
        while not self._stop_requests:
            time.sleep(0.05)
        attempts = self._attempts
        attempts.draining.set()
        log.info("draining", running=len(attempts.holds.all()))
        for queue in self._settings.queues:
            controller.consumer.call_soon(controller.consumer.cancel_task_queue, celery_queue(queue))

        hand_back_at = time.monotonic() + self._settings.drain_seconds
        while celery_state.active_requests or attempts.holds.all():
            if self._stop_requests > 1:
                hand_back_at = min(hand_back_at, time.monotonic())
            if time.monotonic() >= hand_back_at:
                for hold in attempts.holds.all():
                    hold.stop(_HANDED_BACK)
            if time.monotonic() >= hand_back_at + _HAND_BACK_SECONDS:
                break
            time.sleep(0.02)
        attempts.giving_up.set()
        with suppress(Exception):  # Flower mends a row whose last event is lost
            controller.consumer.send_events()
        celery_state.should_stop = 0  # type: ignore[assignment]
        wake_event_loop()


def check_chains(settings: Settings) -> None:
    """A producer may know backends only by name. A worker must be able to run every one that it offers."""
    chains = {"chain": settings.chain} | {f"agents.{name}.chain": a.chain or () for name, a in settings.agents.items()}
    for setting, chain in chains.items():
        for name in chain:
            if name not in settings.backends:
                raise InvalidSettings(f"{setting}: {unknown_name('backend', name, settings.backends)}")
