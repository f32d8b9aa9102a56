"""The examples on Google's ADK and on LangGraph, under `kynomesh up`."""

import asyncio
import re

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text
from a2a.types import TaskState
from calls import collect, send
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner
from harness import PATIENCE_SECONDS, until

pytestmark = pytest.mark.anyio


def gauge(daemon, name):
    metrics = httpx.get(f"{daemon}/metrics").text
    found = re.search(rf'^{name}{{.*"shouter".*}} (\S+)', metrics, re.MULTILINE)
    return found and float(found[1])


async def test_adks_own_client_is_answered_through_two_brokers(up):
    url, daemon = up("adk", "front")

    def is_counted():
        answer = httpx.get(f"{daemon}/api/v1/agentdeploys/shouter/metrics").json()
        return answer["metrics"]["byTransport"]["jsonrpc"]["processingRates"]["1m"] > 0

    # A broker's first report is only a baseline.
    until("a report", lambda: gauge(daemon, "daemon_pods_observed"))
    runner = InMemoryRunner(RemoteA2aAgent("remote", f"{url}/.well-known/agent-card.json"))
    events = await runner.run_debug("hello", quiet=True)
    assert [event.error_message for event in events if event.error_message] == []
    assert "HELLO" in [part.text for it in events if it.content for part in it.content.parts]
    until("the call to be counted", is_counted)


@pytest.mark.parametrize("example", ["adk", "langgraph"])
async def test_calls_past_the_cap_are_refused_and_a_replica_is_added(up, example):
    url, daemon = up(example, "shouter")
    http = httpx.AsyncClient(timeout=PATIENCE_SECONDS)
    client = await create_client(url, ClientConfig(httpx_client=http, streaming=False))

    async def wave():
        """Twice the cap at once. Returns how many were answered, and how many refused."""
        calls = [collect(send(client, "hello")) for _ in range(16)]
        replies = await asyncio.gather(*calls, return_exceptions=True)
        refused = [it for it in replies if isinstance(it, Exception)]
        assert all("429" in str(error) for error in refused), refused
        tasks = [it[0].task for it in replies if isinstance(it, list)]
        for task in tasks:
            assert task.status.state == TaskState.TASK_STATE_COMPLETED
            assert get_artifact_text(task.artifacts[-1]) == "HELLO"
        return len(tasks), len(refused)

    async with asyncio.timeout(PATIENCE_SECONDS):
        while gauge(daemon, "autoscaler_current_replicas") != 2:
            await wave()
        # Each replica has half of the cap, so this needs both.
        while await wave() != (8, 8):
            pass
