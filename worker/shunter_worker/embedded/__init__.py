"""What a command starts for itself when no Redis URL is set."""

from shunter_worker.embedded.child import EmbeddedWorker
from shunter_worker.embedded.memory import memory_redis
from shunter_worker.embedded.readiness import no_usable_backend

__all__ = ["EmbeddedWorker", "memory_redis", "no_usable_backend"]
