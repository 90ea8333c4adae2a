"""Has mypy check that this package is what `shunter.cli` expects, which loads it by name. Nothing imports this."""

import shunter_worker.local
from shunter.cli.session import LocalRuntime

_runtime: LocalRuntime = shunter_worker.local
