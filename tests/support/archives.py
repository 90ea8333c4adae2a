"""A folder and a real MinIO, each as an archive that a test can look into and take down."""

import secrets
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import httpx
from obstore.store import from_url

from tests.support.redis_server import free_port
from tests.support.tools import program
from tests.support.waiting import until

KEYS = {"access_key_id": "made-up-user", "secret_access_key": "made-up-secret-key"}
KEY_VARIABLES = {f"AWS_{name.upper()}": value for name, value in KEYS.items()}


@contextmanager
def minio(folder):
    """Gives the loopback port of a server with the bucket `bucket`."""
    (folder / "data" / "bucket").mkdir(parents=True)
    port = free_port()
    env = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": KEYS["access_key_id"],
        "MINIO_ROOT_PASSWORD": KEYS["secret_access_key"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    command = [program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    server = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/minio/health/cluster", trust_env=False).is_success

    try:
        until(is_ready, 90, every=0.2)
        yield port
    finally:
        server.kill()
        server.wait()


class FolderArchive:
    def __init__(self, path):
        path.mkdir()
        self._path = path
        self.settings = {"url": path.as_uri()}
        self.objects = from_url(path.as_uri())

    def paths(self):
        return sorted(entry["path"] for entry in self.objects.list().collect())

    @contextmanager
    def down(self):
        away = self._path.with_name("unmounted")
        shutil.move(self._path, away)
        yield
        shutil.move(away, self._path)

    def close(self):
        pass


class BucketArchive(FolderArchive):
    """Shunter reaches it through a relay of the test's own, which can refuse to pass anything on."""

    def __init__(self, port):
        url = f"s3://bucket/{secrets.token_hex(4)}"
        options = {**KEYS, "region": "us-east-1"}
        self.objects = from_url(
            url, endpoint=f"http://127.0.0.1:{port}", **options, client_options={"allow_http": True}
        )
        self._port = port
        self._is_down = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.settings = {"url": url, "options": {**options, "endpoint": endpoint}}
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def down(self):
        self._is_down = True
        yield
        self._is_down = False

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._port))
                for ends in ((caller, server), (server, caller)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with source, suppress(OSError):
            while (data := source.recv(65536)) and not self._is_down:
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
