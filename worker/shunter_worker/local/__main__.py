"""The embedded worker's process. Its settings come on stdin, and it stops when its parent closes that or dies."""

import os
import pickle
import signal
import sys
import threading


def stop_with_parent() -> None:
    while os.read(0, 1):
        pass
    for _ in range(2):  # nobody is left to wait for a drain
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait(0.2)


if __name__ == "__main__":
    settings = pickle.load(sys.stdin.buffer)
    threading.Thread(target=stop_with_parent, daemon=True).start()
    from shunter.errors import ShunterError
    from shunter_worker.worker import Worker

    try:
        Worker(settings, private=True).serve()
    except ShunterError as error:
        sys.exit(error.message)
