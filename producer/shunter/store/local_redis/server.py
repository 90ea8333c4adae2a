"""The Redis that Shunter runs for itself under SHUNTER_HOME. The first user starts it and the last one stops it."""

import fcntl
import hashlib
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import redis

from shunter.errors import StoreUnavailable
from shunter.store.connection import make_pool

_START_SECONDS = 120  # it replays its append-only file first
_LONGEST_SOCKET_PATH = 100


def find_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


class EmbeddedRedis:
    """One user's hold on the embedded Redis."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "redis"
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._socket = self._socket_path()
            self._hold = self._open("users.lock")
        except OSError as error:
            message = f"Cannot keep the embedded Redis in {self._folder}: {error.strerror or error}"
            raise StoreUnavailable(message, hint="Set SHUNTER_HOME to a folder that you can write to.") from None
        self.url = f"unix://{quote(str(self._socket))}"
        try:
            fcntl.flock(self._hold, fcntl.LOCK_SH)
            self._await_server()
        except BaseException:
            self._hold.close()
            raise

    def close(self) -> None:
        """Lets go. The last user returns only when Redis has stopped."""
        self._hold.close()
        with suppress(OSError):  # the folder may be gone
            while self._is_free("users.lock") and not self._is_free("keeper.lock"):
                time.sleep(0.01)
            with self._open("users.lock") as users:
                fcntl.flock(users, fcntl.LOCK_SH)  # blocks only while the keeper is shutting Redis down

    def _await_server(self) -> None:
        keeper: threading.Thread | None = None
        give_up_at = time.monotonic() + _START_SECONDS
        while not self._answers():
            keeper = keeper or self._start_keeper()
            if (keeper and not keeper.is_alive()) or time.monotonic() > give_up_at:
                log = self._folder / "redis.log"
                last_words = log.read_text(errors="replace").strip().rpartition("\n")[2] if log.exists() else ""
                raise StoreUnavailable(f"The embedded Redis did not start: {last_words}", hint=f"See {log}.")
            time.sleep(0.01)

    def _start_keeper(self) -> threading.Thread | None:
        """A thread that ends when the keeper does; None if another process is starting one."""
        with self._open("keeper.lock") as lock:
            if not _try_lock(lock):
                return None
            if not (server := find_server()):
                raise StoreUnavailable(
                    "No Redis to use: SHUNTER_REDIS_URL is not set, and redis-server is not installed",
                    hint="Install redis-server or valkey-server, or set SHUNTER_REDIS_URL.",
                    code="no_redis_server",
                )
            keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keep_alive.py"))]
            options = ["--port", "0", "--unixsocket", str(self._socket), "--unixsocketperm", "600"]
            options += ["--appendonly", "yes", "--save", "", "--maxmemory-policy", "noeviction"]
            with (self._folder / "redis.log").open("wb") as log:
                process = subprocess.Popen(
                    [*keeper, str(lock.fileno()), "users.lock", os.path.abspath(server), *options],
                    cwd=self._folder,
                    env={name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
        reaper = threading.Thread(target=process.wait, name="shunter-keeper", daemon=True)
        reaper.start()
        return reaper

    def _answers(self) -> bool:
        try:
            with redis.Redis.from_pool(make_pool(self.url)) as probe:
                return bool(probe.ping())
        except redis.RedisError:
            return False

    def _socket_path(self) -> Path:
        path = self._folder.resolve() / "redis.sock"
        if len(bytes(path)) <= _LONGEST_SOCKET_PATH:
            return path
        base = min(tempfile.gettempdir(), "/tmp", key=len)
        folder = Path(base, f"shunter-sockets-{os.getuid()}")
        folder.mkdir(exist_ok=True, mode=0o700)
        status = folder.lstat()
        if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
            raise PermissionError(f"{folder} is not private to this user")
        return folder / f"{hashlib.sha256(bytes(path)).hexdigest()[:24]}.sock"

    def _open(self, name: str) -> BinaryIO:
        return (self._folder / name).open("ab")

    def _is_free(self, name: str) -> bool:
        with self._open(name) as file:
            return _try_lock(file)


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
