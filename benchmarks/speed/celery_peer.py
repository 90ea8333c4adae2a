"""Plain Celery. Results go to database 1, where they can be counted."""

import os

from celery import Celery

from benchmarks.speed.agents import run_chain


def create(port):
    app = Celery("peer", broker=f"redis://127.0.0.1:{port}/0", backend=f"redis://127.0.0.1:{port}/1")
    app.conf.task_acks_late = os.environ.get("BENCH_ACKS_LATE") == "1"  # otherwise a kill loses its jobs for good
    return app, app.task(name="run_chain", shared=False)(run_chain)


if "BENCH_PORT" in os.environ:
    app, _ = create(os.environ["BENCH_PORT"])
