import sys

import psutil
import pytest

from tests.support.waiting import until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's subreaper")


def written(folder, count=5):
    """The pids that an agent wrote, once they are all there."""
    path = folder / "pids"
    until(lambda: path.exists() and path.read_text().count("\n") >= count)
    return [int(pid) for pid in path.read_text().split()]


def living(pids):
    def lives(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [pid for pid in pids if lives(pid)]
