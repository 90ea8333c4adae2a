"""What passes between the worker and its guardian.

The control socket carries single bytes: HEARTBEAT, or RUN with five descriptors (requests, replies, stdin, stdout,
stderr). The requests pipe then carries one message, (argv, env, cwd), and is later written to or closed to end the
run. The replies pipe carries (STARTED, pid) and one last message, sent when the whole tree is gone.
"""

import marshal
from typing import Any

HEARTBEAT = b"."
"""The worker is alive, and not frozen."""
RUN = b"r"
"""Start a program. The run's descriptors come with this byte."""
DESCRIPTORS = 5

TERMINATE = b"t"
"""End the run, with time to clean up."""
KILL = b"k"
"""End the run at once."""

STARTED = "started"
"""With the program's pid."""
REFUSED = "refused"
"""With an errno, and whether it was the working folder that failed."""
EXITED = "exited"
"""The program exited by itself.

This and the next two come with the exit code and the number of processes that could not be killed.
"""
ENDED = "ended"
"""The worker asked for the end."""
ABANDONED = "abandoned"
"""The guardian ended the run, because the worker froze or went away."""

_HEADER_BYTES = 4


def pack(*message: Any) -> bytes:
    """One message: its length, and then its parts. `marshal` is built in, and takes bytes as they are."""
    body = marshal.dumps(message)
    return len(body).to_bytes(_HEADER_BYTES) + body


def take(buffer: bytearray) -> tuple[Any, ...] | None:
    """Remove and return the first message, if all of it has arrived."""
    end = _HEADER_BYTES + int.from_bytes(buffer[:_HEADER_BYTES])
    if len(buffer) < end:
        return None
    message: tuple[Any, ...] = marshal.loads(buffer[_HEADER_BYTES:end])
    del buffer[:end]
    return message
