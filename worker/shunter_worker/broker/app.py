"""The Celery application."""

from celery import Celery

from shunter.store.database import Database
from shunter_worker.broker import exchanges
from shunter_worker.broker.transport import Channel


def celery_queue(queue: str) -> str:
    """Celery's name for one of Shunter's queues."""
    return f"shunter.{queue}"


def create_app(database: Database) -> Celery:
    """One process talks to one Redis: the transport keeps it, and the broker URL here is only a label."""
    Channel.database = database
    app = Celery("shunter")
    app.set_default()  # the pool's threads look their tasks up in the default app
    app.config_from_object(exchanges)
    app.conf.update(
        broker_url="redis://shunter",
        broker_transport="shunter_worker.broker.transport:Transport",
        broker_transport_options={
            "priority_steps": list(range(10)),  # a list for each of a job's ten priorities; kombu's default has four
            "polling_interval": 0.5,
            "health_check_interval": 5,
        },
        broker_connection_max_retries=None,  # a worker outlasts any outage
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,  # a read-only Redis refuses commands for a while
        task_default_queue=celery_queue("default"),
        task_ignore_result=True,  # results are in the job's record
        result_backend_thread_safe=True,  # there is none, so each thread need not make its own
        task_publish_retry=False,  # the sweeper sends a retry whose message did not go out
        accept_content=["json"],
        # A message taken early would wait behind a long job while another worker stood idle.
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        # Paid agents run on through an outage: their leases decide whether they may record.
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_disable_rate_limits=True,
        worker_send_task_events=True,  # for Flower
    )
    _ = app.backend  # found now, or the first jobs' threads would all search the installed packages for it at once
    return app
