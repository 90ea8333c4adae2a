"""Dramatiq. Results go to database 1, where they can be counted."""

import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from benchmarks.speed.agents import run_chain


def create(port):
    broker = RedisBroker(url=f"redis://127.0.0.1:{port}/0?max_connections=1000")
    broker.add_middleware(Results(backend=RedisBackend(url=f"redis://127.0.0.1:{port}/1?max_connections=1000")))
    dramatiq.set_broker(broker)
    return dramatiq.actor(run_chain, broker=broker, store_results=True)


if "BENCH_PORT" in os.environ:
    create(os.environ["BENCH_PORT"])
