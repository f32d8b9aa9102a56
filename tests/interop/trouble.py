"""Long scenarios of trouble under `kynomesh up`, which `make scenarios` runs."""

import json
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import pytest
from harness import KYNOMESH, until
from playwright.sync_api import expect

SEND = {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}}


def daemon_of(runner):
    listening = runner.line_with("[daemon]", '"listening"').removeprefix("[daemon] ")
    return f"http://{json.loads(listening)['address']}"


def check(daemon):
    command = [KYNOMESH, "status", "--check", f"--daemon={daemon}"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stderr


def assert_named_in_time(page, daemon, began, verdict, words):
    said = until(words, lambda: f"is {verdict}: " in (it := check(daemon)) and words in it and it)
    page.goto(daemon)
    expect(page.locator(".trouble .head")).to_contain_text(
        re.compile(f"{verdict}.*{words}", re.DOTALL)
    )
    print(f"after {time.monotonic() - began:.1f} s: {said}")
    assert time.monotonic() - began < 15


@pytest.fixture
def keep_calling():
    over = threading.Event()

    def call(url):
        with httpx.Client(headers={"A2A-Version": "1.0", "Connection": "close"}) as http:
            while not over.wait(0.1):
                http.post(f"{url.rstrip('/')}/rest/message:send", json=SEND)

    threads = []

    def begin(runner, callers):
        url = json.loads(runner.line_with('"agent":"a","url"'))["url"]
        threads.extend(threading.Thread(target=call, args=[url]) for _ in range(callers))
        for thread in threads:
            thread.start()

    yield begin
    over.set()
    for thread in threads:
        thread.join()


@pytest.mark.parametrize(("sick", "words"), [(1, "calls fail on a-1, and"), (3, "calls failed")])
def test_failing_replicas_are_named(start_set, page, keep_calling, tmp_path, sick, words):
    command = [sys.executable, str(Path(__file__).parent / "agents/a2a_1.py")]
    env = [{"name": "FAIL_IF_EXISTS", "value": "$(KYNOMESH_TOPOLOGY_FILE).sick"}]
    container = {"command": command, "env": env, "ports": [{"name": "a2a", "containerPort": 80}]}
    runner = start_set("a2a_1.py", container=container, scale={"min": 3, "max": 3})
    for number in range(1, 4):
        runner.line_with("is ready", f"a-{number}")
    keep_calling(runner, 6)
    time.sleep(5)
    assert check(daemon_of(runner)) == ""
    for file in sorted(tmp_path.glob("*/replicas/*/topology.json"))[:sick]:
        Path(f"{file}.sick").touch()
    assert_named_in_time(page, daemon_of(runner), time.monotonic(), "failing", words)


def test_a_command_that_exits_at_once_is_named(start_set, page):
    began = time.monotonic()
    runner = start_set("absent.py")
    assert_named_in_time(page, daemon_of(runner), began, "crashing", "exited with code 2")


def test_refusals_are_named(start_set, page, keep_calling):
    runner = start_set("a2a_1.py", rateLimit={"maxInFlight": 1})
    runner.line_with("every agent is ready")
    keep_calling(runner, 16)
    assert_named_in_time(page, daemon_of(runner), time.monotonic(), "refusing", "were refused")


def test_the_demo_shows_no_trouble_for_ten_minutes(demo):
    until("the agents", lambda: check(demo.url) == "")
    end = time.monotonic() + 600
    while time.monotonic() < end:
        assert check(demo.url) == ""
        time.sleep(0.5)
