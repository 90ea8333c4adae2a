"""Starting programs from the guardian, which has one thread and so may change its own folder and limits."""

import signal
import subprocess
from collections.abc import Mapping, Sequence

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def disregard_signals() -> None:
    """Keep the guardian alive through the signals that stop a worker.

    It uses a handler that does nothing, because a program would inherit SIG_IGN, but starts without handlers.
    """
    for number in signal.valid_signals():
        if number in _STOPPING or signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def spawn(argv: Sequence[bytes], env: Mapping[bytes, bytes], stdio: Sequence[int]) -> int:
    """Start a program in a session of its own, and return its pid.

    The guardian's other descriptors are not inheritable, so none needs closing.
    `os.posix_spawn` cannot make a session in a Python that was built for an old glibc, as portable builds are.
    """
    stdin, stdout, stderr = stdio
    child = subprocess.Popen(
        argv, env=env, stdin=stdin, stdout=stdout, stderr=stderr, close_fds=False, start_new_session=True
    )
    child.returncode = 0  # the guardian reaps it, so Popen must not
    return child.pid
