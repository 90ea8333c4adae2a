"""What `shunter.cli.session` uses of the worker's package. It loads this module by name."""

from shunter_worker.backends.readiness import dropped_variables, no_usable_backend
from shunter_worker.local.fake_redis import memory_redis

__all__ = ["dropped_variables", "memory_redis", "no_usable_backend"]
