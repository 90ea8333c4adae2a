"""Servers for a sandbox to reach or be refused, and running a command as a user without privileges."""

import json
import os
import ssl
import stat
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.tools import ROOT, TOOLS, program

_NOBODY = 65534


class Echo(BaseHTTPRequestHandler):
    """Answers with the server's `reply`. As a proxy, it answers inside each tunnel too, with the server's TLS."""

    def do_CONNECT(self):
        self.server.requests.append({"line": f"CONNECT {self.path}", "headers": self.headers})
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with self.server.tunnel_tls.wrap_socket(self.connection, server_side=True) as inner:
            Echo(inner, self.client_address, self.server)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append({"line": f"{self.command} {self.path}", "headers": headers, "body": body})
        reply = json.dumps(self.server.reply).encode()
        self.send_response(200)
        self.send_header("content-length", len(reply))
        self.end_headers()
        self.wfile.write(reply)

    do_POST = do_GET

    def log_message(self, *args):
        pass


class Canary(ThreadingHTTPServer):
    """An HTTP server on loopback that records whatever reaches it."""

    def __init__(self, handler=Echo, *, tls=None, tunnel_tls=None, reply="reached"):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.tunnel_tls = tunnel_tls
        self.reply = reply
        self.requests = []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def make_certificate(path, *names):
    """Writes a self-signed certificate, and returns a server's context for it."""
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test"]
    request += ["-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)]
    key = path.with_suffix(".key")
    subprocess.run([program("openssl"), *request, "-keyout", key, "-out", path], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key)
    return context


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
