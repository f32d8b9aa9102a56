"""Fixtures that start processes and always end them."""

import contextlib
import json
import os
import re
import shutil
import sys
from pathlib import Path

import httpx
import pytest
from harness import KYNOMESH, Broker, Process, until

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as running:
        yield lambda *command, **options: running.enter_context(
            Process(command, tmp_path, **options)
        )


@pytest.fixture
def start_agent(start):
    """Runs a script from `agents/` on the SDK that runs the test."""
    agents = Path(__file__).parent / "agents"
    return lambda script, *args: start(sys.executable, agents / script, *args)


@pytest.fixture
def start_broker(start):
    return lambda agent, *flags: Broker(start, agent, *flags)


@pytest.fixture
def start_set(start, tmp_path):
    """Runs a script from `agents/` as the agent `a`, under `kynomesh up`. Returns the runner."""

    def up(script, of_set=None, **fields):
        command = [sys.executable, str(Path(__file__).parent / "agents" / script)]
        container = {"command": command, "ports": [{"name": "a2a", "containerPort": 80}]}
        agent = {"name": "a", "container": container} | fields
        spec = {"pattern": "Supervisor", "entry": "a", "agents": [agent]} | (of_set or {})
        manifest = {"apiVersion": "kynomesh.kyno.sh/v1alpha1", "kind": "AgentSet", "spec": spec}
        (tmp_path / "set.json").write_text(json.dumps(manifest | {"metadata": {"name": "s"}}))
        return start(KYNOMESH, "up", tmp_path / "set.json", "--port=0", "--daemon-port=0")

    return up


@pytest.fixture
def start_replicas(start_set):
    """Four of a script from `agents/`, in a set. Returns each broker's URL and its metrics'."""

    def up(script):
        runner = start_set(script, scale={"min": 4, "max": 4})
        brokers = {}
        for number in range(1, 5):
            record = json.loads(runner.line_with(f"[a-{number} broker]").split("] ", 1)[1])
            metrics = f"http://{record['admin']}/metrics"
            until(
                "its siblings", lambda url=metrics: "broker_ready_siblings 3" in httpx.get(url).text
            )
            brokers[f"http://{record['listen']}"] = metrics
        return brokers

    return up


@pytest.fixture
def up(start, monkeypatch, tmp_path):
    """Runs a set from `examples/`. Returns the URLs of one agent and of the daemon."""
    (tmp_path / "examples").symlink_to(Path(__file__).parents[2] / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def up(example, agent):
        file = example if example.endswith(".yaml") else f"{example}/set.yaml"
        runner = start(KYNOMESH, "up", f"examples/{file}", "--port=0", "--daemon-port=0")
        daemon = json.loads(runner.line_with("every agent is ready"))["daemon"]
        runner.line_with("[daemon]")
        return json.loads(runner.line_with(f'"agent":"{agent}","url"'))["url"], daemon

    return up


@pytest.fixture
def demo(start):
    runner = start(KYNOMESH, "demo", "--port=0", "--daemon-port=0")
    runner.url = re.search(r"http[^#]+", runner.line_with("The dashboard is at"))[0]
    return runner


@pytest.fixture(scope="module")
def browser():
    # Only one of the environments has it.
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install chromium, or set CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 1280, "height": 800}) as page:
        yield page
