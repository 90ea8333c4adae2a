"""A webhook receiver on loopback."""

import base64
import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.waiting import until

SECRET = "whsec_" + base64.b64encode(b"a made-up key, for tests only...").decode()


@dataclass(frozen=True)
class Call:
    path: str
    headers: dict
    body: bytes

    @property
    def job_id(self):
        return json.loads(self.body)["data"]["id"]

    def verified(self):
        return Webhook(SECRET).verify(self.body, self.headers)


class Receiver:
    """Gives each call the next of `answers`, and repeats the last: a status, or a function of the request handler."""

    def __init__(self, *answers):
        self.answers = list(answers or [204])
        self.calls = []
        self.closed = threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                answer = receiver.answers.pop(0) if len(receiver.answers) > 1 else receiver.answers[0]
                self.closed = receiver.closed
                receiver.calls.append(Call(self.path, dict(self.headers), body))
                with suppress(OSError):
                    (answer if callable(answer) else status(answer))(self)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}/hook"

    def await_calls(self, count):
        until(lambda: len(self.calls) >= count)
        return list(self.calls)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()


def status(code, headers=None):
    def answer(handler):
        handler.send_response(code)
        for name, value in (headers or {}).items():
            handler.send_header(name, value)
        handler.end_headers()

    return answer


def silence(handler):
    handler.closed.wait()


def dripping(start):
    """Sends `start`, and then a byte now and then, without end."""

    def answer(handler):
        handler.wfile.write(start)
        while not handler.closed.wait(0.05):
            handler.wfile.write(b"x")

    return answer
