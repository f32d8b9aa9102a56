"""a2a-sdk 0.3: its client calls its server through the broker."""

import anyio
import grpc
import httpx
import pytest
from a2a.client import ClientConfig, ClientFactory, create_text_message_object
from a2a.client.auth import AuthInterceptor, CredentialService
from a2a.client.errors import A2AClientError
from a2a.grpc import a2a_pb2
from a2a.types import TaskIdParams, TaskQueryParams, TaskState
from google.protobuf.json_format import ParseError
from harness import BINDINGS

pytestmark = pytest.mark.anyio
each_binding = pytest.mark.parametrize("binding", BINDINGS)


def connect(url, binding, streaming=True, interceptors=None, headers=None):
    config = ClientConfig(
        streaming=streaming,
        httpx_client=httpx.AsyncClient(timeout=60, headers=headers),
        grpc_channel_factory=grpc.aio.insecure_channel,
        supported_transports=[binding],
    )
    return ClientFactory.connect(url, client_config=config, interceptors=interceptors)


def send(client, text):
    return client.send_message(create_text_message_object(content=text))


async def last_task(events):
    return [task async for task, _ in events][-1]


@pytest.fixture
def agent(start_agent):
    return start_agent("a2a_0_3.py")


@each_binding
async def test_every_operation_goes_through_the_broker(agent, start_broker, binding):
    broker = start_broker(agent, "--max-in-flight=1")
    for streaming in (False, True):
        client = await connect(broker.url, binding, streaming)
        done = await last_task(send(client, "hello"))
        fetched = await client.get_task(TaskQueryParams(id=done.id))
        assert fetched.artifacts[0].parts[0].root.text == "hello"

    extended = await client.get_card()
    assert extended.name == "extended"
    urls = [extended.url, *(interface.url for interface in extended.additional_interfaces)]
    assert urls == [f"{broker.url}/", f"{broker.url}/rest", broker.address]

    waiting = send(client, "wait")
    task, _ = await anext(waiting)
    cancelled = await client.cancel_task(TaskIdParams(id=task.id))
    assert cancelled.status.state == TaskState.canceled
    await waiting.aclose()
    await client.close()
    broker.assert_carried(binding, 7)


@each_binding
async def test_the_client_raises_when_the_agent_dies_mid_stream(agent, start_broker, binding):
    waiting = send(await connect(start_broker(agent).url, binding), "wait")
    await anext(waiting)
    agent.kill()
    # Its REST client takes every event for a reply, and so fails to parse the error.
    with pytest.raises((A2AClientError, grpc.RpcError, ParseError)):
        await last_task(waiting)


async def test_a_task_is_found_through_any_replica_on_any_binding(start_replicas):
    first, *others = start_replicas("a2a_0_3.py")
    for made_on in BINDINGS:
        for streaming in (False, True):
            done = await last_task(send(await connect(first, made_on, streaming), "hello"))
            for url, binding in zip(others, BINDINGS, strict=True):
                fetched = await (await connect(url, binding)).get_task(TaskQueryParams(id=done.id))
                assert fetched.context_id == done.context_id


@each_binding
async def test_a_task_whose_stream_is_dropped_is_followed_to_its_end(start_replicas, binding):
    (url, metrics), *_ = start_replicas("a2a_0_3.py").items()
    async with httpx.AsyncClient() as http:
        client = await connect(url, binding)
        waiting = send(client, "sleep")
        await anext(waiting)
        await waiting.aclose()
        await client.close()
        for count in (1, 0):
            with anyio.fail_after(40):
                while f"broker_background_tasks {count}" not in (await http.get(metrics)).text:
                    await anyio.sleep(0.05)


def test_reflection_describes_the_sdks_schema(agent, start_broker):
    start_broker(agent).assert_reflects(a2a_pb2.DESCRIPTOR)


class Key(CredentialService):
    def __init__(self, key):
        self.key = key

    async def get_credentials(self, security_scheme_name, context):
        return self.key


def connect_with_key(url, binding, key):
    """This SDK runs its interceptors only on JSON-RPC."""
    headers = None if binding == "JSONRPC" else {"x-api-key": key}
    return connect(url, binding, False, [AuthInterceptor(Key(key))], headers)


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_a_key_gets_in_and_sees_only_its_own_tasks(agent, start_broker, binding, tmp_path):
    (tmp_path / "keys").mkdir()
    for name in ("alice", "bob"):
        (tmp_path / "keys" / name).write_text(name)
    broker = start_broker(agent, f"--api-keys-dir={tmp_path}/keys")
    alice, bob = [await connect_with_key(broker.url, binding, key) for key in ("alice", "bob")]
    task = await last_task(send(alice, "ask"))
    assert (await alice.get_task(TaskQueryParams(id=task.id))).id == task.id
    with pytest.raises(A2AClientError, match=r"Task not found|404"):
        await bob.get_task(TaskQueryParams(id=task.id))
    assert (await alice.cancel_task(TaskIdParams(id=task.id))).status.state == TaskState.canceled
