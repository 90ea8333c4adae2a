"""`shunter.submit`: the task that a plain Celery app sends, with the arguments of `Client.submit`."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import structlog
from celery import Celery
from celery.worker.consumer import consumer
from celery.worker.request import Request

from shunter.errors import InvalidInput, ShunterError, StoreUnavailable
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.connection import retry_while_unavailable
from shunter.store.worker_side.celery_replies import reply
from shunter.submission.intake import Intake
from shunter.submission.request import JobRequest
from shunter_worker.broker.app import celery_queue

log = structlog.get_logger()

_REPLY_PATIENCE_SECONDS = 5


class NotStored(Exception):
    """Ends the task. The text names the cause, and never holds the prompt."""


class DiscreetRequest(Request):
    """Celery shows a task's arguments in events and to `inspect`, and so in Flower. These ones hold a prompt."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._argsrepr = "()"
        self._kwargsrepr = "{...}"
        # A message with either of these is refused. Without them here it is refused now, and does not wait in memory.
        self._eta = None
        self._expires = None

    def info(self, safe: bool = False) -> Any:
        return super().info(safe=True)


def register_submit_task(app: Celery, settings: Settings, store: Store) -> None:
    """Adds the task to the app. It stores the job, and answers with the job's id or with why it was refused."""
    intake = Intake(settings, store)

    def answer(task_id: str, status: str, result: Any) -> None:
        with suppress(StoreUnavailable):  # the log has it too
            retry_while_unavailable(lambda: reply(store.database, task_id, status, result), _REPLY_PATIENCE_SECONDS)

    def submit(task: Any, /, *args: Any, **kwargs: Any) -> str:
        task_id = task.request.id
        try:
            request = to_request(task.request, args, kwargs)
            # The message has left Redis, so an outage now is waited out. The key makes a repeat safe.
            [job] = retry_while_unavailable(
                lambda: store.jobs.submit([intake.prepare(request)]), settings.outage_seconds
            )
        except ShunterError as error:
            log.error("submit_refused", task_id=task_id, code=error.code, error=error.message, hint=error.hint)
            text = f"{error.code}: {error.message}"
            if error.hint:
                text += f" ({error.hint})"
            answer(task_id, "FAILURE", _as_builtin_exception(error, text))
            raise NotStored(text) from None
        log.info("submit_stored", task_id=task_id, job_id=job.id)
        answer(task_id, "SUCCESS", job.id)
        return job.id

    app.task(name="shunter.submit", bind=True, shared=False, throws=(NotStored,), Request=DiscreetRequest)(submit)
    logging.getLogger(consumer.__name__).addFilter(_without_message_bodies)


def to_request(message: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> JobRequest:
    """The job that a task's message and arguments ask for."""
    if message.eta or message.expires:
        raise InvalidInput("Celery's countdown, eta and expires are not supported", hint="Pass delay or deadline.")
    if len(args) + ("prompt" in kwargs) > 1:
        raise InvalidInput("Only the prompt can be given in args, and only once", hint="Pass the rest in kwargs.")
    # The task's id is the key, so that a message that is delivered twice makes one job.
    implied = {"prompt": args[0] if args else None, "idempotency_key": message.id, "queue": _queue_of(message)}
    given = {name: value for name, value in kwargs.items() if value is not None}
    return JobRequest.parse(implied | given)


def _queue_of(message: Any) -> str | None:
    """The queue that the message came by. None for the default one, so that the settings may choose."""
    delivery = message.delivery_info or {}
    routing_key: str = delivery.get("routing_key") or ""
    prefix = celery_queue("")
    if not routing_key.startswith(prefix) or routing_key == celery_queue("default"):
        return None
    return routing_key.removeprefix(prefix)


def _as_builtin_exception(error: ShunterError, text: str) -> dict[str, Any]:
    """Celery's form of an exception, with a class that the sender has even without Shunter installed."""
    name = "ConnectionError" if isinstance(error, StoreUnavailable) else "ValueError"
    return {"exc_module": "builtins", "exc_type": name, "exc_message": [text]}


# Celery's log messages that quote a whole message, and ours in their place.
_DROPPED = {
    getattr(consumer, template): text
    for template, text in (
        ("UNKNOWN_TASK_ERROR", "Dropped a message for an unknown task, %s. Send shunter.submit."),
        ("INVALID_TASK_ERROR", "Dropped an invalid task message: %s"),
        ("MESSAGE_DECODE_ERROR", "Dropped a message that is not JSON: %s"),
        ("UNKNOWN_FORMAT", "Dropped a message that is not a Celery task"),
    )
}


def _without_message_bodies(record: logging.LogRecord) -> bool:
    """Celery logs the whole of a message that it cannot use, such as one with a misspelt task name."""
    if isinstance(record.msg, str) and record.msg in _DROPPED:
        record.msg = _DROPPED[record.msg]
        record.args = tuple(record.args or ())[: record.msg.count("%s")]
        record.exc_info = None
    return True
