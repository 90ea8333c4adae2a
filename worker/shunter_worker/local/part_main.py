"""Runs one `shunter` command, and stops it when stdin closes, which happens if `shunter up` is killed."""

import os
import signal
import threading
import time

_LAST_SECONDS = 15  # a worker needs up to 10 to hand its jobs back


def stop_with_parent() -> None:
    while os.read(0, 1):
        pass
    for _ in range(2):  # nobody is left to wait for a drain
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.2)
    time.sleep(_LAST_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=stop_with_parent, daemon=True).start()
    from shunter.cli import main

    main()
