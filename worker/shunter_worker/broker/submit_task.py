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


class NotStored(Exception):
    """Ends the task. The text names the cause, and never holds the prompt."""


class DiscreetRequest(Request):
    """Celery shows a task's arguments in events and to `inspect`, and so in Flower. These ones hold a prompt."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._argsrepr, self._kwargsrepr = "()", "{...}"
        self._eta = self._expires = None  # so that it runs now, and is refused, and does not wait in memory

    def info(self, safe: bool = False) -> Any:
        return super().info(safe=True)


def register_submit_task(app: Celery, settings: Settings, store: Store) -> None:
    intake = Intake(settings, store)

    def answer(task_id: str, status: str, result: Any) -> None:
        with suppress(StoreUnavailable):  # the log has it too
            retry_while_unavailable(lambda: reply(store.database, task_id, status, result), 5)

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
            text = f"{error.code}: {error.message}" + (f" ({error.hint})" if error.hint else "")
            kind = "ConnectionError" if isinstance(error, StoreUnavailable) else "ValueError"
            answer(task_id, "FAILURE", {"exc_module": "builtins", "exc_type": kind, "exc_message": [text]})
            raise NotStored(text) from None
        log.info("submit_stored", task_id=task_id, job_id=job.id)
        answer(task_id, "SUCCESS", job.id)
        return job.id

    app.task(name="shunter.submit", bind=True, shared=False, throws=(NotStored,), Request=DiscreetRequest)(submit)
    logging.getLogger(consumer.__name__).addFilter(_without_message_bodies)


def to_request(message: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> JobRequest:
    if message.eta or message.expires:
        raise InvalidInput("Celery's countdown, eta and expires are not supported", hint="Pass delay or deadline.")
    if len(args) + ("prompt" in kwargs) > 1:
        raise InvalidInput("Only the prompt can be given in args, and only once", hint="Pass the rest in kwargs.")
    queue = (message.delivery_info or {}).get("routing_key") or ""
    named = queue.removeprefix(celery_queue("")) if queue.startswith(celery_queue("")) else "default"
    implied = {"prompt": args[0] if args else None, "idempotency_key": message.id}
    implied["queue"] = None if named == "default" else named
    return JobRequest.parse(implied | {name: value for name, value in kwargs.items() if value is not None})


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
    if isinstance(record.msg, str) and (text := _DROPPED.get(record.msg)):
        record.msg, record.args, record.exc_info = text, tuple(record.args or ())[: text.count("%s")], None
    return True
