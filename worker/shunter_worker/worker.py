"""A worker process: start, serve until a signal comes, drain, stop."""

import gc
import os
import signal
import socket
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import structlog
from celery.worker import state as celery_state

from shunter.errors import InvalidSettings, StoreUnavailable, unknown_name
from shunter.model import clock
from shunter.model.failures import Category, Failure
from shunter.model.fleet import WorkerInfo
from shunter.settings.sections import Settings
from shunter.settings.values import LOCAL_QUEUE_PREFIX
from shunter.store import Store
from shunter.submission.features import supported_features
from shunter.submission.known_names import known_names_of
from shunter_worker import logs
from shunter_worker.attempt import Executor
from shunter_worker.attempt.host_faults import withheld_here
from shunter_worker.attempt.services import WorkerServices
from shunter_worker.backends.readiness import dropped_variables
from shunter_worker.background.archiver import Archiver
from shunter_worker.background.periodic import Periodic
from shunter_worker.background.publisher import Publisher
from shunter_worker.background.schedules import ScheduleRunner
from shunter_worker.background.sweeper import Sweeper
from shunter_worker.background.webhooks import WebhookSender, signing_key
from shunter_worker.broker import permissions, remote_control
from shunter_worker.broker.app import celery_queue, create_app
from shunter_worker.broker.job_tasks import register_job_tasks
from shunter_worker.broker.submit_task import register_submit_task
from shunter_worker.broker.transport import Consumer, Pool, read_detours, wake_event_loop
from shunter_worker.notifications.receivers import receivers_of
from shunter_worker.sandbox import probe
from shunter_worker.sandbox.container import hide_this_process

log = structlog.get_logger()

_HAND_BACK_SECONDS = 10  # after the drain: to end the agents and record that
_HANDED_BACK = Failure.of(Category.INTERRUPTED, "The worker stopped, and handed the job back")


class Worker:
    """Runs jobs from the queues that the settings name. Settings that cannot work are refused when it is made.

    A `private` worker serves one command: producers do not rely on its names, and it retries a login at once.
    """

    def __init__(self, settings: Settings, *, private: bool = False) -> None:
        check_chains(settings)
        signing_key(settings.webhooks)  # refuses a missing or short secret now, and not at the first delivery
        self._receivers = [] if private else receivers_of(settings.notify)
        self._settings = settings
        self._private = private
        self._name = f"shunter-{os.getpid()}@{socket.gethostname()}"
        self._stop_requests = 0  # the first starts the drain, and the second ends it
        self._stop_requested: SimpleQueue[None] = SimpleQueue()  # unlike an Event, safe in a signal handler

    def serve(self) -> None:
        """Returns after SIGTERM or SIGINT, once running jobs have finished or been handed back."""
        if self._settings.sandbox.mode == "container":
            hide_this_process()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._request_stop)
        with ExitStack() as stack:
            self._store = Store(self._settings)
            stack.callback(self._store.close)
            self._store.fleet.workers()  # fails now if Redis is away, or its format is too new
            permissions.require_queues(self._store.database, self._settings.queues)
            asked_at = time.monotonic()
            clock.follow(self._store.fleet.clock_seconds(), asked_at)
            self._started_at = clock.now()
            services = WorkerServices.open(self._settings, self._store)
            stack.callback(services.close)
            logs.configure(self._settings, services.redactor)
            for warning in dropped_variables(self._settings, self._settings.backends):
                log.warning("variables_dropped", detail=warning)
            self._services = services
            self._features = self._offered_features()
            self._executor = Executor(services, self._name, probe_auth=self._private)
            controller = self._build_controller()
            stack.callback(self._leave)
            self._start_background_work(services, controller.consumer, stack)
            threading.Thread(target=self._drain, args=[controller], name="drain", daemon=True).start()
            gc.freeze()  # what is loaded by now stays, so the collector need not walk it again and again
            controller.start()
        if not self._stop_requests:
            raise SystemExit("The worker stopped by itself; its log says why")
        log.info("worker_stopped")

    def _offered_features(self) -> tuple[str, ...]:
        """A job that asks for the sandbox is left to workers on which it starts. A private worker has no others."""
        features = supported_features()
        if self._private:
            return features
        problem = probe.problem_with(self._settings)
        if problem is None:
            return features
        if self._settings.sandbox.mode == "bubblewrap":  # every job needs it, so its attempts report the host as sick
            log.error("sandbox_unavailable", detail=problem)
            return features
        log.info("sandbox_not_offered", detail=problem)
        return tuple(feature for feature in features if feature != "sandbox")

    def _build_controller(self) -> Any:
        """Celery's worker, with our tasks and our remote control."""
        settings = self._settings
        app = create_app(self._store.database)
        refused = permissions.refused_for_control(self._store.database)
        if refused:
            log.warning("remote_control_off", forbidden=refused, hint="Jobs run, but Flower cannot see this worker.")
            app.conf.update(worker_enable_remote_control=False, worker_send_task_events=False)
        register_job_tasks(app, settings, self._executor, lambda *event: controller.consumer.note_event(*event))
        register_submit_task(app, settings, self._store)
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
            without_heartbeat=bool(refused),
            ready_callback=lambda _: log.info("worker_ready", **context),
        )
        return controller

    def _start_background_work(self, services: WorkerServices, consumer: Consumer, stack: ExitStack) -> None:
        settings = self._settings
        running = self._executor.running
        ended = threading.Event()
        uptime_seconds = self._store.fleet.server().get("uptime_in_seconds", settings.lease_seconds)
        sweeper = Sweeper(settings, services.leases, uptime_seconds, self._name, read_detours)
        webhooks = WebhookSender(settings, self._store, services.redactor)
        stack.callback(webhooks.close)
        archiver = Archiver(settings, self._store)
        purge = partial(sweeper.purge, private=self._private)
        if self._private:
            stack.callback(archiver.finish)
        self._announce()  # before the first claim, so that backends' limits already hold
        threads = [
            Periodic("renew", min(0.5, settings.lease_seconds / 5), running.renew, ended),
            Periodic("ship_logs", 0.25, running.ship_logs, ended),
            Periodic("events", 0.2, consumer.send_events, ended),
            Periodic("sweep", 0.2, sweeper.sweep, ended),
            Periodic("webhooks", 0.25, webhooks.dispatch, ended),
            Periodic("purge", min(60, settings.retention_days * 86400 / 2), purge, ended),
            Periodic("announce", min(2, settings.lease_seconds / 4), self._announce, ended),
            Periodic("erase", 2, self._store.removal.erase_due, ended),
            Periodic("clear_host", 2, archiver.clear_host, ended),
        ]
        if self._store.archive.url:
            threads.append(Periodic("archive", 0.5, archiver.move, ended))
        if not self._private:  # a one-off command must not start paid work that it did not ask for
            threads.append(Periodic("schedules", 0.2, ScheduleRunner(settings, self._store).fire_due, ended))
        if settings.repos:
            publisher = Publisher(settings, self._store, services.workspaces, services.redactor)
            stack.callback(publisher.close)
            threads.append(Periodic("publish", min(0.25, settings.lease_seconds / 5), publisher.dispatch, ended))
        if self._receivers:
            from shunter_worker.background.notifier import Notifier  # it brings in the client, which is slow to import

            notifier = Notifier(settings, self._store, self._receivers, services.redactor)
            stack.callback(notifier.close)
            threads.append(Periodic("notify", 1, notifier.look, ended))
            for receiver in self._receivers:
                threads.append(Periodic(f"notify {receiver.id}", 0.5, partial(notifier.deliver, receiver), ended))
        for thread in threads:
            thread.start()
            stack.callback(thread.join, timeout=1)
        stack.callback(ended.set)  # callbacks run in reverse, so this comes before the joins

    def _announce(self) -> None:
        """Tells the fleet that this worker is alive, and what it offers."""
        settings = self._settings
        info = WorkerInfo(
            name=self._name,
            queues=settings.queues,
            concurrency=settings.concurrency,
            running=len(self._executor.running.all()),
            draining=self._executor.draining.is_set(),
            private=self._private,
            max_access=settings.max_access,
            started_at=self._started_at,
            catalog=known_names_of(settings),
            features=self._features,
            fires_schedules=not self._private,
            withheld=withheld_here(self._services),
        )
        limits = {name: backend.max_concurrency for name, backend in settings.backends.items()}
        self._store.fleet.announce(info, limits, settings.lease_seconds)

    def _leave(self) -> None:
        """Takes this worker off the fleet's list, with the queues that nobody else would serve."""
        with suppress(StoreUnavailable):
            own_queues = [queue for queue in self._settings.queues if queue.startswith(LOCAL_QUEUE_PREFIX)]
            self._store.fleet.leave(self._name, own_queues)

    def _request_stop(self, *_: object) -> None:
        self._stop_requests += 1  # a signal handler may take no lock
        self._stop_requested.put(None)

    def _request_drain(self) -> None:
        self._stop_requests = max(self._stop_requests, 1)  # a second click must not end paid work
        self._stop_requested.put(None)

    def _drain(self, controller: Any) -> None:
        """The first signal lets running jobs finish for `drain_seconds`. A second ends that wait."""
        self._stop_requested.get()
        executor = self._executor
        executor.draining.set()
        log.info("draining", running=len(executor.running.all()))
        for queue in self._settings.queues:
            controller.consumer.call_soon(controller.consumer.cancel_task_queue, celery_queue(queue))

        self._wait_for_attempts()
        executor.giving_up.set()
        with suppress(Exception):  # Flower mends a row whose last event is lost
            controller.consumer.send_events()
        celery_state.should_stop = 0  # type: ignore[assignment]  # Celery reads this as "stop, with exit code 0"
        wake_event_loop()

    def _wait_for_attempts(self) -> None:
        """Returns once none is running. Those that outlast the drain are stopped, which hands their jobs back."""
        running = self._executor.running
        hand_back_at = time.monotonic() + self._settings.drain_seconds
        while celery_state.active_requests or running.all():
            now = time.monotonic()
            if self._stop_requests > 1:
                hand_back_at = min(hand_back_at, now)
            if now >= hand_back_at:
                for attempt in running.all():
                    attempt.stop(_HANDED_BACK)
            if now >= hand_back_at + _HAND_BACK_SECONDS:
                return
            time.sleep(0.02)


def check_chains(settings: Settings) -> None:
    """A producer may know backends only by name. A worker must be able to run every one that it offers."""
    chains = {"chain": settings.chain}
    for agent_name, agent in settings.agents.items():
        if agent.chain:
            chains[f"agents.{agent_name}.chain"] = agent.chain
    known = [*settings.backends, *settings.pools]
    for setting, chain in chains.items():
        for name in chain:
            if name not in known:
                raise InvalidSettings(f"{setting}: {unknown_name('backend', name, known)}")
