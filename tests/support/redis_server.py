import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import redis

from tests.support.tools import program
from tests.support.waiting import until

# Each of pytest's processes has ports of its own, below those that the kernel gives to whoever asks for any.
_PORT_COUNT = 300
_FIRST_PORT = 20_000 + _PORT_COUNT * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = itertools.cycle(range(_FIRST_PORT, _FIRST_PORT + _PORT_COUNT))


def free_port():
    """A loopback port that no other test takes in the time until its server listens."""
    for port in itertools.islice(_ports, _PORT_COUNT):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


class RedisServer:
    """A real redis-server with an append-only file, on a Unix socket and optionally on a loopback port."""

    fsync = "everysec"  # Redis's default, which benchmarks keep

    def __init__(self, *options, port=0):
        self._program = program("redis-server")
        self.folder = Path(tempfile.mkdtemp(prefix="redis-", dir="/tmp"))  # a socket's path must be short
        self.port = port
        self._options = options
        self.url = f"unix://{self.folder}/redis.sock"
        self.raw = redis.Redis.from_url(self.url, decode_responses=True, protocol=2, retry=None)
        self.start()

    def start(self):
        listen = ["--port", str(self.port), "--bind", "127.0.0.1", "--unixsocket", f"{self.folder}/redis.sock"]
        keep = ["--appendonly", "yes", "--appendfsync", self.fsync, "--save", "", "--logfile", "redis.log"]
        self.process = subprocess.Popen([self._program, *listen, *keep, *self._options], cwd=self.folder)
        until(self._answers, every=0.005)

    def _answers(self):
        try:
            return self.raw.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def lanes(self):
        """Celery's lists, by name, with their messages."""
        return {name: self.raw.lrange(name, 0, -1) for name in self.raw.scan_iter("shunter.*", _type="list")}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        with suppress(redis.RedisError):
            self.raw.close()
        shutil.rmtree(self.folder, ignore_errors=True)
