"""An agent whose card needs a token. It answers any POST."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        card = {"url": f"http://localhost:{os.environ['PORT']}/private/rpc"}
        self.answer(*((200, card) if "authorization" in self.headers else (401, {})))

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.answer(200, {})

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
