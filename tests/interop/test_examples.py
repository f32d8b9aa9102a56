"""The Python examples, under `kynomesh up`."""

import json
import os
import sys
from pathlib import Path

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from calls import collect, send
from harness import KYNOMESH, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def up(start, monkeypatch):
    """Returns the URLs of the entry agent and of the daemon."""
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def up(example):
        runner = start(
            KYNOMESH, "up", f"examples/{example}/set.yaml", "--port=0", "--daemon-port=0"
        )
        daemon = json.loads(runner.line_with("every agent is ready"))["daemon"]
        runner.line_with("[daemon]")
        return json.loads(runner.line_with('"entry":true'))["url"], daemon

    return up


@pytest.mark.parametrize(
    ("example", "expected", "last"),
    [("a2a-sdk", "HELLO", "shouter"), ("kynomesh-sdk", "hello > first > second", "second")],
)
async def test_a_call_crosses_the_set_and_the_daemon_hears_of_it(up, example, expected, last):
    entry, daemon = up(example)
    client = await create_client(entry, ClientConfig())

    def is_counted():
        answer = httpx.get(f"{daemon}/api/v1/agentdeploys/{last}/metrics").json()
        return answer["metrics"]["byTransport"]["jsonrpc"]["processingRates"]["1m"] > 0

    # A broker's first report is only a baseline.
    reporting = f'daemon_pods_observed{{agentdeploy="{last}"}} 1'
    until("a report", lambda: reporting in httpx.get(f"{daemon}/metrics").text)
    [event] = await collect(send(client, "hello"))
    assert event.message.parts[0].text == expected
    until("the call to be counted", is_counted)
