"""Starting one program from the guardian, which has one thread and so may change its own folder and limits."""

import errno
import os
import signal
from collections.abc import Mapping, Sequence

_ALL_SIGNALS = [int(number) for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]


def spawn(argv: Sequence[bytes], env: Mapping[bytes, bytes], stdio: Sequence[int]) -> int:
    """Start it in a session of its own, with default signal handling and only these three descriptors."""
    return os.posix_spawn(
        _find(argv[0], env.get(b"PATH", os.defpath.encode())),
        list(argv),
        env,
        file_actions=[(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(stdio)],
        setsid=True,
        setsigdef=_ALL_SIGNALS,
        setsigmask=(),
    )


def _find(program: bytes, search_path: bytes) -> bytes:
    if b"/" in program:
        return program
    reason = errno.ENOENT
    for folder in search_path.split(b":"):
        path = (folder or b".") + b"/" + program
        if os.access(path, os.F_OK) and os.path.isfile(path):
            if os.access(path, os.X_OK):
                return path
            reason = errno.EACCES
    raise OSError(reason, os.strerror(reason))
