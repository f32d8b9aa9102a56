"""A JSON-RPC agent that keeps its tasks in memory, and holds calls until a test lets them go."""

import itertools
import json
import threading
import uuid
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from processes import TIMEOUT_SECONDS

# All agents share this clock, which ticks once for each task, so that no two tasks tie in a listing.
TICKS = itertools.count()
START = datetime(2025, 1, 1, tzinfo=UTC)


class Agent(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, name):
        super().__init__(("127.0.0.1", 0), Handler)
        self.name, self.url = name, f"http://127.0.0.1:{self.server_port}"
        self.latest_first, self.lock = [], threading.Lock()
        # A send with the text "hold" stays in `held` until `release` is set.
        self.held, self.release = [], threading.Event()

    def send_message(self, params):
        message = params["message"]
        if message["parts"][0]["text"] == "hold":
            self.held.append(message)
            self.release.wait(TIMEOUT_SECONDS)
            self.held.remove(message)
        updated = START + timedelta(seconds=next(TICKS))
        task = {
            "id": str(uuid.uuid4()),
            "contextId": message.get("contextId") or str(uuid.uuid4()),
            "status": {"state": "TASK_STATE_COMPLETED", "timestamp": f"{updated:%FT%TZ}"},
            "metadata": {"servedBy": self.name},
        }
        # Of two sends that overlap, the later may get here first.
        with self.lock:
            both = [task, *self.latest_first]
            self.latest_first = sorted(both, key=lambda it: it["status"]["timestamp"], reverse=True)
        return {"task": task}

    def get_task(self, params):
        return next((task for task in self.latest_first if task["id"] == params["id"]), None)

    def list_tasks(self, params):
        start, total = int(params.get("pageToken") or 0), len(self.latest_first)
        end = start + params["pageSize"]
        return {
            "tasks": self.latest_first[start:end],
            "nextPageToken": str(end) if end < total else "",
            "pageSize": params["pageSize"],
            "totalSize": total,
        }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        interface = {"url": f"{self.server.url}/rpc", "protocolBinding": "JSONRPC"}
        self.answer({"name": "a", "supportedInterfaces": [interface | {"protocolVersion": "1.0"}]})

    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["content-length"])))
        methods = {
            "SendMessage": self.server.send_message,
            "GetTask": self.server.get_task,
            "ListTasks": self.server.list_tasks,
        }
        result = methods[call["method"]](call["params"])
        not_found = {"error": {"code": -32001, "message": "Task not found"}}
        self.answer(
            {"jsonrpc": "2.0", "id": call["id"]} | ({"result": result} if result else not_found)
        )

    def answer(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
