"""The fleet's clock, which is Redis's. A worker follows it, so that its host's own clock may be wrong.

Use it for any time that is stored, sent, or compared with one that a provider states. The times in a CLI's own files
are on the host's clock.
"""

import time
from datetime import UTC, datetime

_offset_seconds = 0.0


def now() -> datetime:
    """The time on Redis's clock; on this host's, in a process that has never called `follow`."""
    return datetime.fromtimestamp(time.time() + _offset_seconds, UTC)


def follow(redis_seconds: float, asked_at: float) -> None:
    """Takes a reading of Redis's clock that was asked for at `asked_at`, on the monotonic clock.

    The reading was made at some moment since then. The offset moves only as far as that proves necessary, so a slow
    reply does not disturb it.
    """
    global _offset_seconds
    least = redis_seconds - time.time()
    most = least + time.monotonic() - asked_at
    _offset_seconds = min(max(_offset_seconds, least), most)
