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


def answer(url, method, key="", **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    headers = {"A2A-Version": "1.0"} | ({"X-API-Key": key} if key else {})
    return httpx.post(url, json=body, headers=headers, timeout=60).json()


def call(url, method, key="", **params):
    return answer(url, method, key, **params)["result"]


def message(text, **ids):
    return {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]} | ids


def send(url, text, key="", **ids):
    return call(url, "SendMessage", key, message=message(text, **ids))["task"]


@pytest.fixture(autouse=True)
def in_the_project(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def test_any_replica_continues_any_task_and_each_is_listed_once(database_url, start):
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


PRIVATE = """
  security: {callers: {apiKeys: {secretName: keys}}}
---
kind: Secret
metadata: {name: keys}
stringData: {alice: alice, bob: bob}
"""


def test_private_tasks_and_contexts_stay_their_callers_at_new_replicas(
    database_url, start, tmp_path
):
    file = tmp_path / "set.yaml"
    example = Path("examples/postgres/set.yaml").read_text()
    file.write_text(example.replace("{min: 3}", "{min: 1}") + PRIVATE)

    def up():
        flags = ["--port=0", "--daemon-port=0", f"--state-dir={tmp_path}/state"]
        runner = start(KYNOMESH, "up", file, *flags, env={"DATABASE_URL": database_url})
        runner.line_with("every agent is ready")
        return runner, json.loads(runner.line_with('"entry":true'))["url"]

    runner, url = up()
    task = send(url, "hello", "alice")
    named = send(url, "hello", "alice", contextId="Alice's Own")
    bobs = send(url, "hello", "bob")
    runner.terminate()
    runner.wait()

    _, url = up()
    for context in [task["contextId"], named["contextId"], "alice's own"]:
        refusal = answer(url, "SendMessage", "bob", message=message("hi", contextId=context))
        assert refusal["error"]["data"][0]["reason"] == "CONTEXT_UNAVAILABLE"
    assert answer(url, "GetTask", "bob", id=task["id"])["error"]["code"] == -32001
    assert [it["id"] for it in call(url, "ListTasks", "bob")["tasks"]] == [bobs["id"]]
    listed = call(url, "ListTasks", "alice")["tasks"]
    assert [it["id"] for it in listed] == [named["id"], task["id"]]
    assert send(url, "more", "alice", contextId=task["contextId"])["contextId"] == task["contextId"]
    greeting = send(url, "Alice", "alice", taskId=task["id"])["artifacts"][0]["parts"][0]["text"]
    assert greeting == "Hello, Alice."
