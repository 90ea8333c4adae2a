"""Celery's Redis transport, threads pool and consumer, changed in nine ways. All else is Celery's own.

1. It connects exactly as the store does, so every URL form works alike and Celery never sees the password.
2. It keeps no record of unacknowledged messages. The job record and the sweeper do that work, and restoring them
   would duplicate long waits and crash the worker after a Redis restart.
3. A finished task wakes the event loop, which would otherwise notice the free slot up to a second late. An
   acknowledgement does not.
4. A malformed message is dropped. It would otherwise stop the worker, and with it every running agent.
5. Task events go out in batches, from a thread of the worker's. A write for each would slow short jobs by a sixth.
6. A job of a kind that only a later release knows is left for a worker of that release.
7. Beside a queue's usual lanes, it reads the detours whose jobs this worker can serve (see the store's `detours.lua`).
8. Its own small writes go through when Redis is full, or a worker could neither start nor reconnect then.
9. A command's own worker stops without waiting for its last poll to time out.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import structlog
from celery.concurrency import thread
from celery.worker import consumer
from kombu.asynchronous import get_event_loop
from kombu.transport import redis, virtual
from kombu.utils.json import dumps
from redis import OutOfMemoryError, Redis

from shunter.settings.values import LOCAL_QUEUE_PREFIX
from shunter.store.connection import make_pool
from shunter.store.database import PREFIX, Database
from shunter_worker.broker.task_events import job_id_of

log = structlog.get_logger()

_EVENTS_IN_A_BATCH = 500
_MOST_UNSENT_EVENTS = 10_000  # beyond that the oldest go, and Flower mends their rows from the records


class QoS(virtual.QoS):
    """Keeps unacknowledged messages in memory only."""

    restore_at_shutdown = False

    def restore_visible(self, *args: Any, **kwargs: Any) -> None:
        """There is nothing to restore: the sweeper sends again what was lost."""


class _Client(Redis):
    """Sends pipelines without MULTI, in which a full Redis refuses even a read. We need none to be atomic."""

    def pipeline(self, transaction: bool = False, shard_hint: Any = None) -> Any:
        return super().pipeline(transaction, shard_hint)


class Channel(redis.Channel):
    """Connects as the store does, and survives a malformed message."""

    QoS = QoS  # type: ignore[assignment]
    do_restore = False
    database: ClassVar[Database]
    """The store's Redis, set by `create_app`."""
    detours: ClassVar[list[str]] = []
    """Set by `read_detours`. kombu takes each for a lane of its queue, as its name differs only after the priority."""
    _polled_queues: Sequence[str] = ()

    def _brpop_start(self, timeout: float | None = None) -> None:
        """As in kombu, with more lanes. Within a priority a detour comes first, as its jobs have had their turn."""
        channel: Any = self
        queues = channel._queue_cycle.consume(len(channel.active_queues))
        if not queues:
            return
        self._polled_queues = queues
        command = self._poll_command(tuple(queues), tuple(self.detours), timeout or channel.brpop_timeout or 0)
        channel._in_poll = channel.client.connection
        channel._brpop_sent_at = time.monotonic()
        channel._in_poll.send_packed_command(command)

    @cached_property
    def _poll_command(self) -> Callable[[tuple[str, ...], tuple[str, ...], float], Any]:
        """Every job is fetched by a poll of its own, and few polls differ."""
        return lru_cache(self._pack_poll)

    def _pack_poll(self, queues: tuple[str, ...], detours: tuple[str, ...], timeout: float) -> Any:
        channel: Any = self
        lanes = []
        for priority in channel.priority_steps:
            for queue in queues:
                prefix = f"{queue}{channel.sep}{priority}"
                lanes += [lane for lane in detours if lane.startswith(prefix)]
                lanes.append(channel._q_for_pri(queue, priority))
        return channel.client.connection.pack_command("BRPOP", *lanes, timeout)

    def close(self) -> None:
        """kombu waits for an open poll, to put back what it brings.

        A command's own queue holds only the store's messages, which the sweeper sends again, so its poll is dropped.
        """
        channel: Any = self
        if channel._in_poll and all(queue.startswith(f"shunter.{LOCAL_QUEUE_PREFIX}") for queue in self._polled_queues):
            channel._in_poll.disconnect()
            channel._in_poll = None
        super().close()

    def _get_client(self) -> Any:
        return _Client

    def _get_pool(self, asynchronous: bool = False) -> Any:
        pool = make_pool(self.database.url, decode=False)
        self.keyprefix_fanout = self.keyprefix_fanout.format(db=pool.connection_kwargs.get("db", 0))
        if asynchronous:
            pool.connection_class = self._reporting(pool.connection_class)
        return pool

    def _put(self, queue: str, message: Any, **options: Any) -> None:
        """Sends a retry's message, or a reply to remote control."""
        channel: Any = self
        try:
            super()._put(queue, message, **options)
        except OutOfMemoryError:
            lane = channel._q_for_pri(queue, channel._get_message_priority(message, reverse=False))
            self.database.write_even_when_full("LPUSH", lane, dumps(message))

    def _queue_bind(self, exchange: str, routing_key: str | None, pattern: str | None, queue: str) -> None:
        channel: Any = self
        try:
            super()._queue_bind(exchange, routing_key, pattern, queue)  # type: ignore[misc]
        except OutOfMemoryError:
            binding = channel.sep.join([routing_key or "", pattern or "", queue])
            for table in (channel.keyprefix_queue, channel.keyprefix_binding_permanent):
                self.database.write_even_when_full("SADD", table % exchange, binding)

    @cached_property
    def _refresh_binding(self) -> Any:
        """kombu's script for a queue that expires, after the same first write as the store's `even_when_full`."""
        channel: Any = self
        script = f"redis.call('DEL', '{PREFIX}nothing')\n{redis.REFRESH_BINDING}"  # type: ignore[attr-defined]
        return channel._create_client().register_script(script)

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
    """kombu's Redis transport, with our channel."""

    Channel = Channel


class Pool(thread.TaskPool):
    """Wakes the event loop whenever a task ends."""

    def on_apply(self, *args: Any, **kwargs: Any) -> Any:
        result = super().on_apply(*args, **kwargs)
        result.f.add_done_callback(wake_event_loop)
        return result


class Consumer(consumer.Consumer):
    """Sends task events in batches, and passes over jobs of unknown kinds."""

    event_dispatcher: Any
    connection_errors: tuple[type[Exception], ...]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._noted_events: deque[tuple[str, float, dict[str, Any]]] = deque(maxlen=_MOST_UNSENT_EVENTS)
        self._sending_events = threading.Lock()

    def call_soon_ack(self, settle: Any, *args: Any, **kwargs: Any) -> Any:
        """An acknowledgement changes only memory (see `QoS`), so the task's thread makes it. A rejection may write."""
        if settle.__name__ == "ack_log_error":
            return settle(*args, **kwargs)
        return super().call_soon_ack(settle, *args, **kwargs)  # type: ignore[misc]

    def on_send_event_buffered(self) -> Any:
        """Celery would send each event now. `send_events` sends them together."""

    def note_event(self, event_type: str, fields: dict[str, Any]) -> None:
        """Keeps a task event for `send_events`, so that the job's own thread neither works nor waits for it."""
        self._noted_events.append((event_type, time.time(), fields))

    def send_events(self) -> None:
        """Sends the task events that have gathered since the last call."""
        dispatcher = self.event_dispatcher  # read once: it is None while the consumer reconnects
        if not dispatcher:
            return
        dispatcher.buffer_limit = _EVENTS_IN_A_BATCH
        with self._sending_events:  # in order, even when the drain sends the last ones
            for _ in range(len(self._noted_events)):
                event_type, timestamp, fields = self._noted_events.popleft()
                dispatcher.send(event_type, timestamp=timestamp, **fields)
            dispatcher.flush()

    def on_unknown_task(self, body: Any, message: Any, exc: Any) -> Any:
        """Drops the message of a job whose kind has no task here, without reporting that the task failed.

        The job stays queued and costs nothing. The sweeper sends it again, until a worker that knows its kind takes it
        or its deadline passes.
        """
        headers = message.headers or {}
        if "position" not in headers:  # only the store's messages have one
            return super().on_unknown_task(body, message, exc)
        log.warning(
            "job_of_unknown_kind",
            job_id=job_id_of(str(headers.get("id"))),
            task=headers.get("task"),
            hint="Upgrade this worker, or send such jobs to a queue that only upgraded workers serve.",
        )
        return message.reject_log_error(logging.getLogger(__name__), self.connection_errors)


def read_detours(lanes: list[str]) -> None:
    """Has the worker take jobs from these detours, from its next poll on. It may be called from any thread."""
    Channel.detours = lanes


def wake_event_loop(*_: object) -> None:
    """Makes Celery's loop look at its state now. It may be called from any thread."""
    hub = get_event_loop()
    if hub:
        hub.call_soon(_nothing)


def _nothing() -> None:
    pass
