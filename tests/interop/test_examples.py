"""The Python examples, under `kynomesh up`."""

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from calls import collect, send
from harness import until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("example", "expected", "first", "last"),
    [
        ("a2a-sdk", "HELLO", "shouter", "shouter"),
        ("kynomesh-sdk", "hello > first > second", "first", "second"),
    ],
)
async def test_a_call_crosses_the_set_and_the_daemon_hears_of_it(
    up, example, expected, first, last
):
    entry, daemon = up(example, first)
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
