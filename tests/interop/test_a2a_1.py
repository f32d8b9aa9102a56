"""a2a-sdk 1.x: its client calls its server through the broker."""

import signal

import grpc
import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.types import GetExtendedAgentCardRequest, GetTaskRequest, a2a_pb2
from a2a.utils.errors import A2AError, TaskNotFoundError
from calls import collect, send, use_every_task_operation
from harness import BINDINGS, KYNOMESH

pytestmark = pytest.mark.anyio
each_binding = pytest.mark.parametrize("binding", BINDINGS)


def connect(broker, binding, streaming=True):
    config = ClientConfig(
        streaming=streaming,
        httpx_client=httpx.AsyncClient(timeout=60),
        grpc_channel_factory=grpc.aio.insecure_channel,
        supported_protocol_bindings=[binding],
    )
    return create_client(broker.url, config)


@pytest.fixture
def agent(start_agent):
    return start_agent("a2a_1.py")


@each_binding
async def test_every_operation_goes_through_the_broker(agent, start_broker, binding):
    broker = start_broker(agent, "--max-in-flight=2")
    async with await connect(broker, binding) as client:
        extended = await client.get_extended_agent_card(GetExtendedAgentCardRequest())
        assert extended.name == "extended"
        urls = [interface.url for interface in extended.supported_interfaces]
        assert urls == [f"{broker.url}/rpc", f"{broker.url}/rest", broker.address]
        calls = await use_every_task_operation(client)
        with pytest.raises(TaskNotFoundError):
            await client.get_task(GetTaskRequest(id="unknown"))
    async with await connect(broker, binding, streaming=False) as client:
        [reply] = await collect(send(client, "unary"))
        assert reply.task.artifacts[0].parts[0].text == "unary"
    broker.assert_carried(binding, calls + 3)
    assert list(broker.counted("broker_stream_messages_total")) == [binding]


@each_binding
async def test_the_client_works_with_the_sample_agent(start, start_broker, binding):
    broker = start_broker(start(KYNOMESH, "sample-agent", "--port=0", "--grpc-port=0"))
    for streaming in (True, False):
        async with await connect(broker, binding, streaming) as client:
            first, *_ = await collect(send(client, "hello"))
            task = await client.get_task(GetTaskRequest(id=first.task.id))
            assert task.artifacts[0].parts[0].text == "hello"
    broker.assert_carried(binding, 4)


@each_binding
async def test_the_client_raises_at_the_cap(agent, start_broker, binding):
    broker = start_broker(agent, "--max-in-flight=1")
    async with await connect(broker, binding) as client:
        waiting = send(client, "wait")
        await anext(waiting)
        with pytest.raises(A2AError, match=r"429|RESOURCE_EXHAUSTED"):
            await collect(send(client, "hello"))
        await waiting.aclose()
    assert broker.counted("broker_rejected_total") == {binding: 1}


@each_binding
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=lambda it: it.name)
async def test_the_client_raises_when_the_agent_stops_mid_stream(
    agent, start_broker, binding, stop
):
    async with await connect(start_broker(agent), binding) as client:
        waiting = send(client, "wait")
        await anext(waiting)
        agent.send_signal(stop)
        with pytest.raises(A2AError):
            await collect(waiting)


def test_reflection_describes_the_sdks_schema(agent, start_broker):
    start_broker(agent).assert_reflects(a2a_pb2.DESCRIPTOR)
