"""Answers to plain Celery callers, in the form that Celery's Redis result backend reads."""

import json
from datetime import UTC, datetime
from typing import Any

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
            "date_done": datetime.now(UTC).isoformat(),
        }
    )
    with translated(database.url):
        database.redis.set(key, meta, ex=_KEEP_SECONDS)
        database.redis.publish(key, meta)
