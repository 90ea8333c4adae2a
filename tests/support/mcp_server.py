"""An MCP server with one tool, `lookup`, whose answer shows that the server had its token."""

import json
import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def reply_to(message, token):
    results = {
        "initialize": {
            "protocolVersion": message.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "facts", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "lookup", "description": "Facts", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"the token has {len(token)} characters"}]},
    }
    if message["method"] not in results:
        return json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "Unknown"}})
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "id" in message:
            self._send(200, reply_to(message, self.headers.get("authorization", "")).encode())
        else:
            self._send(202)

    def do_GET(self):
        self._send(405)

    def _send(self, status, body=b""):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def over_http():
    """Gives its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            print(reply_to(request, os.environ.get("FACTS_TOKEN", "")), flush=True)
