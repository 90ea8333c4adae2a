"""The worker's side of one sandbox: a thread that hears from `init`, serves the gateway and watches the caps."""

import asyncio
import os
import signal
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from shunter.model.failures import Failure
from shunter_worker.sandbox import init
from shunter_worker.sandbox.caps import Meter
from shunter_worker.sandbox.gateway.server import Gateway

_MEASURE_SECONDS = 0.1
_REPORT_BYTES = 256
_CREDENTIALS = struct.Struct("3i")  # a peer's pid, uid and gid


class Outside:
    """Listens in `folder` while the `with` block lasts. Its fields are final once that has ended."""

    def __init__(self, folder: Path, gateway: Gateway, meter: Meter, on_cap: Callable[[Failure], object]) -> None:
        self._folder = folder
        self._gateway = gateway
        self._meter = meter
        self._on_cap = on_cap
        self._stack = ExitStack()
        self._link: socket.socket | None = None
        self._finished = threading.Event()
        self.started = False
        """Whether the sandbox came up, so that its command may have run."""
        self.over_cap: Failure | None = None
        """Set if the sandbox was killed for what it used."""
        self.reports: dict[bytes, int] = {}
        """What `init` said of the command."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._door = stack.enter_context(socket.socket(socket.AF_UNIX))
            # A socket's path may have only 107 bytes, and the folder's may have more.
            folder = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, folder)
            self._door.bind(f"/proc/self/fd/{folder}/{init.SOCKET}")
            self._door.listen(1)
            threading.Thread(target=self._work, name="sandbox", daemon=True).start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for connection in (self._door, self._link):
                if connection:
                    with suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)  # wakes the thread, which can still read what was sent
            self._finished.wait()

    def _work(self) -> None:
        try:
            with suppress(OSError), self._door.accept()[0] as link:
                self._link = link
                self._door.shutdown(socket.SHUT_RDWR)
                asyncio.run(self._serve(link))
        finally:
            self._finished.set()

    async def _serve(self, link: socket.socket) -> None:
        with ExitStack() as stack:
            # Nobody need wait for the loop to close, which a slow look-up of a name would hold up.
            stack.callback(self._finished.set)
            _, descriptors, _, _ = socket.recv_fds(link, _REPORT_BYTES, len(self._gateway.ports))
            listeners = [stack.enter_context(socket.socket(fileno=descriptor)) for descriptor in descriptors]
            if len(listeners) != len(self._gateway.ports):
                return
            pid, _, _ = _CREDENTIALS.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
            self.started = True
            link.sendall(b"\n")
            async with asyncio.TaskGroup() as group:
                work = (self._gateway.serve(listeners), self._watch_processes(pid), self._watch_disk(pid))
                tasks = [group.create_task(each) for each in work]
                await self._read_reports(link)
                for task in tasks:
                    task.cancel()

    async def _read_reports(self, link: socket.socket) -> None:
        """Returns when the sandbox has ended."""
        link.setblocking(False)
        received = b""
        with suppress(OSError):
            while data := await asyncio.get_running_loop().sock_recv(link, _REPORT_BYTES):
                received = (received + data)[:_REPORT_BYTES]
        for line in received.splitlines():
            word, _, number = line.partition(b" ")
            with suppress(ValueError):
                self.reports[word] = int(number)

    async def _watch_processes(self, pid: int) -> None:
        while not self.over_cap:
            await asyncio.sleep(_MEASURE_SECONDS)
            self._kill_for(self._meter.check_processes(pid), pid)

    async def _watch_disk(self, pid: int) -> None:
        while not self.over_cap:
            await asyncio.sleep(self._meter.disk_pause_seconds)
            self._kill_for(await asyncio.to_thread(self._meter.check_disk), pid)

    def _kill_for(self, failure: Failure | None, pid: int) -> None:
        """With no grace, since what it uses is still growing."""
        if failure and not self.over_cap:
            self.over_cap = failure
            self._on_cap(failure)
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
