"""Has mypy check that this package is what `shunter.cli` expects, which loads it by name. Nothing imports this."""

from collections.abc import Callable

from shunter.cli.local_worker import LocalWorker
from shunter.cli.session import LocalRuntime
from shunter_worker.local import private_worker, runtime

_runtime: LocalRuntime = runtime
_new_worker: Callable[[], LocalWorker] = private_worker.EmbeddedWorker
