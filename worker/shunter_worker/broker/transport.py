"""Celery's Redis transport, threads pool and consumer, changed in five ways. All else is Celery's own.

1. It connects exactly as the store does, so every URL form works alike and Celery never sees the password.
2. It keeps no record of unacknowledged messages. The job record and the sweeper do that work, and restoring them
   would duplicate long waits and crash the worker after a Redis restart.
3. A finished task wakes the event loop, which would otherwise notice the free slot up to a second late.
4. A malformed message is dropped. It would otherwise stop the worker, and with it every running agent.
5. Task events go out in batches, from a thread of the worker's. A write for each would slow short jobs by a sixth.
"""

from typing import Any, ClassVar

import structlog
from celery.concurrency import thread
from celery.worker import consumer
from kombu.asynchronous import get_event_loop
from kombu.transport import redis, virtual

from shunter.store.connection import make_pool

log = structlog.get_logger()


class QoS(virtual.QoS):
    restore_at_shutdown = False

    def restore_visible(self, *args: Any, **kwargs: Any) -> None:
        pass


class Channel(redis.Channel):
    QoS = QoS  # type: ignore[assignment]
    do_restore = False
    url: ClassVar[str]

    def _get_pool(self, asynchronous: bool = False) -> Any:
        pool = make_pool(self.url, decode=False)
        self.keyprefix_fanout = self.keyprefix_fanout.format(db=pool.connection_kwargs.get("db", 0))
        if asynchronous:
            pool.connection_class = self._reporting(pool.connection_class)
        return pool

    def _brpop_read(self, **options: Any) -> Any:
        try:
            return super()._brpop_read(**options)  # type: ignore[misc]
        except (AttributeError, LookupError, TypeError, ValueError):
            log.error("message_dropped", exc_info=True)
            return True

    def _reporting(self, base: Any) -> Any:
        """As in kombu: the event loop must forget a connection's socket when it closes."""
        channel: Any = self

        class Connection(base):  # type: ignore[misc]
            def disconnect(self, *args: Any, **kwargs: Any) -> None:
                super().disconnect(*args, **kwargs)
                if channel._registered:
                    channel._on_connection_disconnect(self)

        return Connection


class Transport(redis.Transport):
    Channel = Channel


class Pool(thread.TaskPool):
    def on_apply(self, *args: Any, **kwargs: Any) -> Any:
        result = super().on_apply(*args, **kwargs)
        result.f.add_done_callback(wake_event_loop)
        return result


class Consumer(consumer.Consumer):
    event_dispatcher: Any

    def on_send_event_buffered(self) -> Any:
        pass

    def send_events(self) -> None:
        if dispatcher := self.event_dispatcher:
            dispatcher.flush()


def wake_event_loop(*_: object) -> None:
    if hub := get_event_loop():
        hub.call_soon(_nothing)


def _nothing() -> None:
    pass
