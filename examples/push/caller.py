"""Starts a task at the given URL, hangs up, and prints what its webhook hears until the end."""

import json
import secrets
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

ENDS = {f"TASK_STATE_{end}" for end in ("COMPLETED", "FAILED", "CANCELED", "REJECTED")}
# Anyone who reaches the webhook can call it, and only the agent knows this.
token = secrets.token_urlsafe()
has_ended = threading.Event()


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        sent = self.headers.get("X-A2A-Notification-Token", "")
        is_ours = secrets.compare_digest(sent.encode(), token.encode())
        if is_ours:
            [event] = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).values()
            print(json.dumps(event.get("artifact") or event.get("status")))
        self.send_response_only(204 if is_ours else 401)
        self.end_headers()
        if is_ours and event.get("status", {}).get("state") in ENDS:
            has_ended.set()


server = HTTPServer(("127.0.0.1", 0), Webhook)
webhook = {"url": f"http://127.0.0.1:{server.server_port}/", "token": token}
params = {
    "message": {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": "hello"}]},
    "configuration": {"returnImmediately": True, "taskPushNotificationConfig": webhook},
}
call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
# The first notification may come before the reply.
threading.Thread(target=server.serve_forever, daemon=True).start()
reply = httpx.post(sys.argv[1], json=call, headers={"A2A-Version": "1.0"}).json()
if "error" in reply:
    sys.exit(reply["error"]["message"])
has_ended.wait()
