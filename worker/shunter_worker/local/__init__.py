"""Shunter on one machine: what a command starts for itself when no Redis URL is set, and `shunter up`.

`shunter.cli.session` loads this package by name, and uses the three names below.
"""

from shunter_worker.backends.readiness import dropped_variables, no_usable_backend
from shunter_worker.local.fake_redis import memory_redis
from shunter_worker.local.private_worker import EmbeddedWorker

__all__ = ["EmbeddedWorker", "dropped_variables", "memory_redis", "no_usable_backend"]
