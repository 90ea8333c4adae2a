"""Servers for a sandbox to reach or be refused, and running a command as a user without privileges."""

import json
import os
import stat
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.tools import ROOT, TOOLS, program

_NOBODY = 65534


class _Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append({"line": f"{self.command} {self.path}", "headers": headers, "body": body})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps("reached").encode())

    do_POST = do_GET

    def log_message(self, *args):
        pass


class Canary(ThreadingHTTPServer):
    """An HTTP server on loopback that records whatever reaches it."""

    def __init__(self, handler=_Echo, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests = []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def as_plain_user(folder, command):
    """Root's tests give `folder` to nobody, and open the way to Python and the project in a mount namespace."""
    if os.getuid() != 0 or Path("/proc/self/uid_map").read_text().split()[2] == "1":
        return command  # a plain user already, if only outside its own namespace
    for path in (folder, *folder.rglob("*")):
        os.lchown(path, _NOBODY, _NOBODY)
    covers, binds = {}, []
    for path in (Path(sys.base_prefix), ROOT, (TOOLS / "clis").resolve(), folder):
        closed = [parent for parent in reversed(path.parents) if not parent.stat().st_mode & stat.S_IXOTH]
        if closed:
            covers[closed[0]] = ["--tmpfs", closed[0]]
            binds += [word for parent in reversed(path.parents) for word in ("--dir", parent)]
            binds += ["--bind", path, path]
    mounts = ["--dev-bind", "/", "/", *(word for cover in covers.values() for word in cover), *binds]
    become = [program("setpriv"), f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups", "--inh-caps=-all"]
    return [program("bwrap"), *map(str, mounts), *become, *command]
