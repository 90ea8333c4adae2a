"""A TCP link to a test's own Redis that is slow, and can be cut."""

import socket
import threading
import time
from contextlib import suppress


class Link:
    """All of its connections share `bytes_per_second` in each direction."""

    def __init__(self, redis, bytes_per_second=float("inf")):
        self._redis_socket = f"{redis.folder}/redis.sock"
        self._bytes_per_second = bytes_per_second
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._up, self._down = threading.Lock(), threading.Lock()
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self.is_cut = False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.socket(socket.AF_UNIX)
                if far.connect_ex(self._redis_socket):  # Redis is down, and may come back
                    far.close()
                    near.close()
                    continue
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for ends in ((near, far, self._up), (far, near, self._down)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target, wire):
        with suppress(OSError), source:
            while (data := source.recv(16384)) and not self.is_cut:
                with wire:
                    time.sleep(len(data) / self._bytes_per_second)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.is_cut = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
