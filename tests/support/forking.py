"""Starts the real `shunter` command as a fork of a process that has already imported it.

Imports are nine tenths of what a command costs to start, and the suite starts hundreds.
"""

import multiprocessing
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.preloaded"])
_one_at_a_time = threading.Lock()  # starting one process polls all, and an exit code can be read only once
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_APPEND


def _run_command(arguments, cwd, env, stdin, stdout, stderr):
    from shunter.cli import main

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for descriptor, (path, flags) in enumerate([(stdin, os.O_RDONLY), (stdout, _WRITING), (stderr, _WRITING)]):
        os.dup2(os.open(path, flags), descriptor)
    sys.stdin.close()  # multiprocessing gave it a descriptor of its own
    os.closerange(3, 1024)
    sys.stdin = open(0, encoding="utf-8")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors=stream.errors)
    sys.argv = ["shunter", *arguments]
    main()


class Forked:
    """What the tests use of `subprocess.Popen`. The three streams are paths."""

    def __init__(self, arguments, *, cwd, env, stdin, stdout, stderr):
        self.args = arguments
        how = (arguments, cwd, env, stdin, stdout, stderr)
        self._process = _context.Process(target=_run_command, args=how, daemon=True)
        with _one_at_a_time:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _one_at_a_time:
            return self._process.exitcode

    def wait(self, timeout=None):
        multiprocessing.connection.wait([self._process.sentinel], timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):  # the fork server reaps it before it tells us
                os.kill(self.pid, number)


def run(arguments, *, cwd, env, stdin, timeout):
    """As `subprocess.run`, with text in and out."""
    with tempfile.TemporaryDirectory() as folder:
        streams = {name: Path(folder, name) for name in ("stdin", "stdout", "stderr")}
        streams["stdin"].write_text(stdin)
        process = Forked(arguments, cwd=cwd, env=env, **streams)
        try:
            code = process.wait(timeout)
        finally:
            process.send_signal(signal.SIGKILL)
        return subprocess.CompletedProcess(
            arguments, code, streams["stdout"].read_text(), streams["stderr"].read_text()
        )
