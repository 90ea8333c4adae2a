"""What a `ChildProcess` runs: the `shunter` command that its arguments spell, or with none, a private worker.

Each imports what it runs only once it is watching its parent, as those imports take a while.
"""

import pickle
import sys

from shunter.errors import ShunterError
from shunter_worker.local.child import stop_with_parent

_LAST_SECONDS = 15  # a worker needs up to 10 to hand its jobs back


def _run_command() -> None:
    stop_with_parent(exit_after_seconds=_LAST_SECONDS)
    from shunter.cli import main

    main()


def _run_private_worker() -> None:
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
