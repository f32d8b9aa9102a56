"""The example with a shared store, on a real PostgreSQL."""

import json
import os
import signal
import sys
from pathlib import Path

import httpx
import pytest
from harness import KYNOMESH, until
from postgres import Postgres

REPLICAS = [f"greeter-{number}" for number in (1, 2, 3)]


@pytest.fixture
def database_url():
    with Postgres() as postgres:
        yield f"postgresql+asyncpg://{postgres.database}"


def call(url, method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return httpx.post(url, json=body, headers={"A2A-Version": "1.0"}, timeout=60).json()["result"]


def send(url, text, **ids):
    message = {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]} | ids
    return call(url, "SendMessage", message=message)["task"]


def test_any_replica_continues_any_task_and_each_is_listed_once(database_url, start, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    flags = ["--port=0", "--daemon-port=0", "--log-level=debug"]
    runner = start(
        KYNOMESH, "up", "examples/postgres/set.yaml", *flags, env={"DATABASE_URL": database_url}
    )
    urls = []
    for replica in REPLICAS:
        line = runner.line_with(f"[{replica} broker]", '"listening"')
        broker = json.loads(line.split("] ", 1)[1])
        metrics = f"http://{broker['admin']}/metrics"
        until("its siblings", lambda it=metrics: "ready_siblings 2" in httpx.get(it).text)
        urls.append(f"http://{broker['listen']}")
    asked = [send(url, "hello")["id"] for url in urls * 4]

    for url in urls:
        listed, page = [], {}
        while not listed or page.get("nextPageToken"):
            page = call(url, "ListTasks", pageSize=5, pageToken=page.get("nextPageToken", ""))
            listed += [task["id"] for task in page["tasks"]]
        assert listed == asked[::-1]

    # The first replica's agent and broker go, and with them all that they had in memory.
    for process in [f"{REPLICAS[0]} broker", REPLICAS[0]]:
        pid = json.loads(runner.line_with('"started"', f'"process":"{process}"'))["pid"]
        os.kill(pid, signal.SIGKILL)
    for number, task in enumerate(asked[::3]):
        answered = send(urls[1 + number % 2], "caller", taskId=task)
        assert answered["artifacts"][0]["parts"][0]["text"] == "Hello, caller."
