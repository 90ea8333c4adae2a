"""What Celery's remote control (Flower's buttons, `celery control`) can do to a worker.

Left alone, `revoke` would drop one message while the job ran on, `shutdown` would skip the drain, and several
commands would report a change that has no effect or that nothing else in the fleet knows about.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from celery.worker.control import Panel

from shunter.errors import JobNotFound, ShunterError
from shunter.model.job import State
from shunter.store import Store
from shunter.text import preview
from shunter_worker.broker.task_events import job_id_of

# Commands that a worker refuses, and what to do in their place.
_REFUSED = {
    ("pool_grow", "pool_shrink", "autoscale"): "Restart the worker with another --concurrency, or start more workers",
    ("pool_restart",): "Use Shut Down, which drains the worker, and let its supervisor start it again",
    ("add_consumer", "cancel_consumer"): "Restart the worker with other --queue options, or use `shunter pause`",
    ("time_limit",): "Set timeouts.total_seconds, or a job's own timeout",
    ("rate_limit",): "Set the backend's max_concurrency",
    ("revoke_by_stamped_headers",): "Use `shunter cancel` with a filter",
}


def cancel_task(store: Store, task_id: str, by: str) -> str:
    """Cancels the job that a task belongs to, and says where that leaves it."""
    job_id = job_id_of(task_id)
    if not job_id:
        raise JobNotFound(f"No job has a task '{preview(task_id, 64)}'")
    job = store.jobs.cancel(job_id, f"Cancelled by {by}")
    if job.state is State.RUNNING:
        return f"Cancelling job {job.id}: its worker is ending the agent"
    if job.state is State.CANCELLED:
        return f"Job {job.id} is cancelled"
    return f"Job {job.id} had already {job.state}"


def install(store: Store, drain: Callable[[], object]) -> None:
    """Replaces Celery's handlers, which are global to the process."""

    def revoke(_state: Any, task_id: str | list[str], **_: Any) -> dict[str, str]:
        task_ids = [task_id] if isinstance(task_id, str) else task_id
        try:
            return {"ok": "; ".join(cancel_task(store, each, "Celery's revoke") for each in task_ids)}
        except ShunterError as error:
            return {"error": error.message}

    def shutdown(_state: Any, **_: Any) -> dict[str, str]:
        drain()
        return {"ok": "draining"}

    Panel.data |= {"revoke": revoke, "terminate": revoke, "shutdown": shutdown}
    for commands, advice in _REFUSED.items():
        for command in commands:
            Panel.data[command] = partial(_refuse, advice)


def _refuse(advice: str, _state: Any, /, **_: Any) -> dict[str, str]:
    return {"error": f"Shunter's workers do not take this command. {advice}."}
