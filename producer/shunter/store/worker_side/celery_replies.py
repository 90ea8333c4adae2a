"""Answers to plain Celery callers, in the form that Celery's Redis result backend reads."""

import json
from contextlib import suppress
from typing import Any

from redis.exceptions import NoPermissionError

from shunter.model import clock
from shunter.store.connection import translated
from shunter.store.database import Database

_KEEP_SECONDS = 86400  # Celery's own default


def reply(database: Database, task_id: str, status: str, result: Any) -> None:
    """Stores a task's result, and wakes a caller that waits in `AsyncResult.get`."""
    key = f"celery-task-meta-{task_id}"
    meta = json.dumps(
        {
            "task_id": task_id,
            "traceback": None,
            "children": [],
            "status": status,
            "result": result,
            "date_done": clock.now().isoformat(),
        }
    )
    database.write_even_when_full("SET", key, meta, "EX", _KEEP_SECONDS)  # it may say that Redis is full
    with translated(database.url), suppress(NoPermissionError):  # without the channel, the caller has to poll
        database.redis.publish(key, meta)
