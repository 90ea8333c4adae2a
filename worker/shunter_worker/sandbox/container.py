"""What can be hidden from an agent that shares the worker's container, and so its user."""

import ctypes
import sys

_PR_SET_DUMPABLE = 4


def hide_this_process() -> None:
    """Keeps its environment and memory, which hold the Redis password, from all processes without CAP_SYS_PTRACE."""
    if sys.platform != "linux":
        return
    off = ctypes.c_ulong(0)
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_DUMPABLE, off, off, off, off):
        raise OSError(ctypes.get_errno(), "cannot hide the worker from its agents")
