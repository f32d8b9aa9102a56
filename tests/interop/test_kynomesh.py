"""The Kynomesh SDK: its peer client calls, over TLS, its server on Unix sockets."""

import json

import pytest
from a2a.client import ClientConfig
from calls import use_every_task_operation
from harness import BINDINGS
from kynomesh.client import _managed_tls, _topology, client

pytestmark = pytest.mark.anyio


@pytest.fixture
def broker(start_agent, start_broker, tmp_path, monkeypatch):
    start_agent("kynomesh_sdk.py", tmp_path)
    broker = start_broker(f"unix:{tmp_path}/broker-http.sock", "--max-in-flight=2")
    url = f"https://{broker.address}".replace("127.0.0.1", "localhost")
    topology = tmp_path / "topology.json"
    topology.write_text(json.dumps({"peers": [{"name": "worker", "url": url}]}))
    monkeypatch.setattr(_topology, "_topology_path", topology)
    _topology._reset_topology_cache()
    return broker


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module", autouse=True)
async def one_event_loop():
    """The SDK has one HTTP client for the life of its process."""
    async with _managed_tls.managed_httpx_client:
        yield


@pytest.mark.parametrize("binding", BINDINGS)
async def test_every_operation_goes_through_the_broker(broker, binding):
    # `peer_client` is this with a cache, and no way to choose a binding.
    peer = await client._new_for_peer("worker", ClientConfig(supported_protocol_bindings=[binding]))
    broker.assert_carried(binding, await use_every_task_operation(peer))


async def test_the_peer_client_works_as_it_comes_and_the_sdk_is_reported(broker):
    broker.assert_carried(
        "JSONRPC", await use_every_task_operation(await client.peer_client("worker"))
    )
    info = 'broker_agent_server_info{language="python",protocol="uds",version="0.1.2"} 1'
    assert info in broker.metrics()
