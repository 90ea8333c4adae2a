"""What a `ChildProcess` runs: the `shunter` command that its arguments spell, or with none, a private worker."""

import gc
import os
import pickle
import sys
from contextlib import suppress

from shunter.errors import ShunterError
from shunter_worker.local.child import stop_with_parent

_LAST_SECONDS = 15  # a worker needs up to 10 to hand its jobs back
_UNUSED_EXTRAS = ("rich", "yaml")  # structlog and kombu load these if they can, which takes a tenth of a start


def _run_command() -> None:
    stop_with_parent(exit_after_seconds=_LAST_SECONDS)
    from shunter.cli import main

    main()


def _load_worker() -> None:
    for name in _UNUSED_EXTRAS:
        sys.modules[name] = None  # type: ignore[assignment]  # as if it were not installed
    gc.disable()  # imports make many objects and little garbage
    with suppress(Exception):  # the next import fails in the same way, when there is a log for it
        import shunter_worker.worker  # noqa: F401
    gc.freeze()
    gc.enable()


def _run_private_worker() -> None:
    _load_worker()  # while the command is still finding its settings
    with pickle.load(sys.stdin.buffer).open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    settings = pickle.load(sys.stdin.buffer)  # on stdin, because they hold secrets
    stop_with_parent()
    from shunter_worker.worker import Worker

    try:
        Worker(settings, private=True).serve()
    except ShunterError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    if sys.argv[1:]:
        _run_command()
    else:
        _run_private_worker()
