"""Runs the embedded Redis for as long as any process holds a shared lock on the users' file.

Run as a script, with the standard library only: keep_alive.py KEEPER_LOCK_FD USERS_FILE REDIS_COMMAND...
The kernel drops a dead process's lock, so Redis stops even if its last user is killed.
"""

import fcntl
import os
import subprocess
import sys
import threading


def main(keeper_lock: int, users_file: str, command: list[str]) -> None:
    """Holds `keeper_lock`, an inherited descriptor, until Redis has stopped."""
    unused = threading.Event()
    users = os.open(users_file, os.O_RDWR)

    def await_last_user() -> None:
        fcntl.flock(users, fcntl.LOCK_EX)  # held until exit, so a newcomer waits for the shutdown to finish
        unused.set()

    threading.Thread(target=await_last_user, daemon=True).start()
    server = subprocess.Popen(command)
    while not unused.wait(0.05):
        code = server.poll()
        if code is None:
            continue
        if code >= 0:  # it ended by itself, as when it cannot start, and would do so again
            break
        server = subprocess.Popen(command)  # a signal killed it while it was in use
    server.terminate()
    server.wait()
    os.close(keeper_lock)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
