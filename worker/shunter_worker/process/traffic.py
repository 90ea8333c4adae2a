"""When a program last received data over TCP, as Linux shows it. A CLI may print nothing while its model replies.

/proc has no such time, so this asks the kernel as `ss` does. The layouts are those of sock_diag(7) and tcp(7).
"""

import math
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from shunter_worker.process import tree
from shunter_worker.process.inspection import open_files

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_REQUEST_A_DUMP = 0x301
_ESTABLISHED = 1 << 1
_TCP_INFO = 2

_HEADER = struct.Struct("=IHH8x")  # length, type, flags
_REQUEST = struct.Struct("=BBBxI48x")  # family, protocol, wanted attributes, states
_SOCKET = struct.Struct("=68xI")  # inode
_ATTRIBUTE = struct.Struct("=HH")  # length, type
_LAST_DATA_RECEIVED = struct.Struct("=52xI")  # milliseconds ago


def seconds_since_data(pid: int) -> float:
    """For the process and those below it. Infinite if they have no connection, or the system does not tell."""
    if not tree.LINUX:
        return math.inf
    theirs: set[str] = set()
    for process in tree.Family(tree.everyone()).below([pid]):
        theirs |= open_files(process.pid)

    least_seconds = math.inf
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError):
            for inode, seconds in _connections(family):
                if f"socket:[{inode}]" in theirs:
                    least_seconds = min(least_seconds, seconds)
    return least_seconds


def _connections(family: int) -> Iterator[tuple[int, float]]:
    """The inode of each open connection, and the seconds since it received data."""
    for message in _dump(_REQUEST.pack(family, socket.IPPROTO_TCP, 1 << (_TCP_INFO - 1), _ESTABLISHED)):
        [inode] = _SOCKET.unpack_from(message)
        for kind, value in _records(message[_SOCKET.size :], _ATTRIBUTE):
            if kind == _TCP_INFO:
                [milliseconds] = _LAST_DATA_RECEIVED.unpack_from(value)
                yield inode, milliseconds / 1000


def _dump(request: bytes) -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _REQUEST_A_DUMP) + request)
        while True:
            for kind, message in _records(kernel.recv(65536), _HEADER):
                if kind != _SOCK_DIAG_BY_FAMILY:  # the end, or an error
                    return
                yield message


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and their attributes are framed alike: a length, a type, and padding to four bytes."""
    position = 0
    while position + header.size <= len(data):
        length, kind, *_ = header.unpack_from(data, position)
        yield kind, data[position + header.size : position + length]
        position += math.ceil(length / 4) * 4
