"""Scripted agents, and a worker to run them in: `python -m tests.worker.process.agents FOLDER FREEZE_SECONDS`."""

import os
import signal
import sys
import threading
from pathlib import Path

from shunter_worker.process import Bounds, Command, Supervisor

ENV = {"PATH": os.environ["PATH"]}

# Each child appends its pid to `pids` once it is in place. The last does everything at once to get away.
UNRULY = """
child='echo $$ >> pids; exec sleep 100'
sh -c "$child" &
(sh -c "$child" &)
setsid sh -c "$child" &
(trap '' TERM HUP INT; env -i PATH=/usr/bin:/bin setsid sh -c "$child" &)
echo $$ >> pids
until [ "$(wc -l < pids)" -ge 5 ]; do sleep 0.01; done
"""


class Recorder:
    def __init__(self, state=lambda recorder: "running"):
        self.stdout = self.stderr = b""
        self._state = state

    def feed(self, stream, data):
        setattr(self, stream, getattr(self, stream) + data)

    def poll(self):
        return self._state(self)


def script(text, cwd, **options):
    return Command(["sh", "-c", text], ENV, cwd, **options)


def serve(folder, freeze_seconds):
    """Run each line of stdin as a script, and print how it ended."""

    def run(text):
        result = supervisor.run(script(text, folder), Bounds(100), Recorder())
        os.write(1, f"{result.ending} {result.code}\n".encode())

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGCHLD})
    os.set_inheritable(os.open(folder, os.O_RDONLY), True)
    (folder / "cleanup" / "work").mkdir(parents=True)
    with Supervisor(freeze_seconds, folder / "cleanup") as supervisor:
        for line in sys.stdin:
            threading.Thread(target=run, args=(line,)).start()


if __name__ == "__main__":
    serve(Path(sys.argv[1]), float(sys.argv[2]))
