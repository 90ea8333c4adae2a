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
_POLL_SECONDS = 0.01
_LONGEST_SOCKET_PATH = 100  # the kernel allows a few bytes more: 104 on macOS, 108 on Linux

# Processes of different releases meet at these files, so their names must not change.
_USERS_LOCK = "users.lock"  # every user holds a shared lock on it
_KEEPER_LOCK = "keeper.lock"  # held by the keeper, the process that runs Redis (see keep_alive.py)


def find_server() -> str | None:
    """The path of a server that can be embedded, if one is installed."""
    return shutil.which("redis-server") or shutil.which("valkey-server")


class EmbeddedRedis:
    """One process's use of the embedded Redis, which answers at `url` until this is closed."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "redis"
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._socket = self._socket_path()
            self._users_lock = self._open(_USERS_LOCK)
        except OSError as error:
            message = f"Cannot keep the embedded Redis in {self._folder}: {error.strerror or error}"
            raise StoreUnavailable(message, hint="Set SHUNTER_HOME to a folder that you can write to.") from None
        self.url = f"unix://{quote(str(self._socket))}"
        try:
            fcntl.flock(self._users_lock, fcntl.LOCK_SH)
            self._await_server()
        except BaseException:
            self._users_lock.close()
            raise

    def close(self) -> None:
        """Lets go. The last user returns only when Redis has stopped."""
        self._users_lock.close()
        with suppress(OSError):  # the folder may be gone
            # No user is left, but the keeper has yet to notice.
            while self._is_free(_USERS_LOCK) and not self._is_free(_KEEPER_LOCK):
                time.sleep(_POLL_SECONDS)
            with self._open(_USERS_LOCK) as users:
                fcntl.flock(users, fcntl.LOCK_SH)  # blocks only while the keeper is shutting Redis down

    def _await_server(self) -> None:
        keeper: threading.Thread | None = None
        give_up_at = time.monotonic() + _START_SECONDS
        while not self._answers():
            if keeper is None:
                keeper = self._start_keeper()
            keeper_ended = keeper is not None and not keeper.is_alive()
            if keeper_ended or time.monotonic() > give_up_at:
                raise self._did_not_start()
            time.sleep(_POLL_SECONDS)

    def _did_not_start(self) -> StoreUnavailable:
        log = self._folder / "redis.log"
        last_line = ""
        if log.exists():
            _, _, last_line = log.read_text(errors="replace").strip().rpartition("\n")
        return StoreUnavailable(f"The embedded Redis did not start: {last_line}", hint=f"See {log}.")

    def _start_keeper(self) -> threading.Thread | None:
        """A thread that ends when the keeper does; None if another process is starting one."""
        with self._open(_KEEPER_LOCK) as lock:
            if not _try_lock(lock):
                return None
            script = Path(__file__).with_name("keep_alive.py")
            command = [sys.executable, "-I", "-S", str(script), str(lock.fileno()), _USERS_LOCK, *self._redis_command()]
            with (self._folder / "redis.log").open("wb") as log:
                process = subprocess.Popen(
                    command,
                    cwd=self._folder,
                    # It may outlive this process, and has no use for its secrets or its terminal's signals.
                    env={name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ},
                    start_new_session=True,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                )
        reaper = threading.Thread(target=process.wait, name="shunter-keeper", daemon=True)
        reaper.start()
        return reaper

    def _redis_command(self) -> list[str]:
        server = find_server()
        if not server:
            raise StoreUnavailable(
                "No Redis to use: SHUNTER_REDIS_URL is not set, and redis-server is not installed",
                hint="Install redis-server or valkey-server, or set SHUNTER_REDIS_URL.",
                code="no_redis_server",
            )
        private = ["--port", "0", "--unixsocket", str(self._socket), "--unixsocketperm", "600"]
        durable = ["--appendonly", "yes", "--save", "", "--maxmemory-policy", "noeviction"]
        prompt = ["--hz", "50"]  # Redis acts on a signal only at its next tick, and the last user waits for that
        return [os.path.abspath(server), *private, *durable, *prompt]

    def _answers(self) -> bool:
        try:
            with redis.Redis.from_pool(make_pool(self.url)) as probe:
                return bool(probe.ping())
        except redis.RedisError:
            return False

    def _socket_path(self) -> Path:
        """Beside the data if that path is short enough for a socket, and otherwise in a private temporary folder."""
        path = self._folder.resolve() / "redis.sock"
        if len(bytes(path)) <= _LONGEST_SOCKET_PATH:
            return path
        base = min(tempfile.gettempdir(), "/tmp", key=len)
        folder = Path(base, f"shunter-sockets-{os.getuid()}")
        folder.mkdir(exist_ok=True, mode=0o700)
        status = folder.lstat()
        is_our_folder = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
        open_to_others = status.st_mode & 0o077
        if not is_our_folder or open_to_others:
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
