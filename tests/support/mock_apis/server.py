"""The HTTP server under the claude and gemini mocks. It keeps connections open, as their providers do."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def cut(text, pieces):
    """The text in so many pieces, as a provider streams it."""
    return [text[len(text) * index // pieces : len(text) * (index + 1) // pieces] for index in range(pieces)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(ConnectionError):  # the CLI hung up or was killed
            super().handle()

    def do_GET(self):
        self.server.mock.other.append(f"{self.command} {self.path}")
        self._send(404, "")

    def _go_silent(self):
        self.server.mock.stopped.wait()
        self.close_connection = True

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, status, body, headers=None):
        is_json = isinstance(body, dict)
        data = (json.dumps(body) if is_json else body).encode()
        kind = "application/json" if is_json else "text/html"
        self._start(status, {"content-type": kind, "content-length": len(data), **(headers or {})})
        self.wfile.write(data)

    def _send_events(self, events, fault, headers=None, pause_seconds=0):
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked", **(headers or {})})
        for data in map(str.encode, events):
            if pause_seconds:
                self.server.mock.stopped.wait(pause_seconds)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if fault == "stall":
            self._go_silent()
        elif fault == "drop":
            time.sleep(0.2)
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


class MockServer:
    """Context manager. ``requests`` holds (monotonic time, body) of every model call."""

    def __init__(self, handler, script):
        self.script = list(script)
        self.requests = []
        self.other = []
        self.stopped = threading.Event()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()
