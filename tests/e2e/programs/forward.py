"""An agent on a2a-sdk, as it comes. It answers with its pod's name and what its peer says."""

import os

import httpx
import uvicorn
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_message_text, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandlerV2
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCard, AgentInterface, Role, SendMessageRequest
from starlette.applications import Starlette

[PEER] = [url for name, url in os.environ.items() if name.startswith("KYNOMESH_PEER_")]


class Forward(AgentExecutor):
    async def execute(self, context, event_queue):
        request = SendMessageRequest(message=new_text_message("hello", role=Role.ROLE_USER))
        config = ClientConfig(httpx_client=httpx.AsyncClient(timeout=60))
        async with await create_client(PEER, config) as peer:
            said = [get_message_text(event.message) async for event in peer.send_message(request)]
        await event_queue.enqueue_event(new_text_message(" ".join([os.environ["POD_NAME"], *said])))

    async def cancel(self, context, event_queue):
        raise NotImplementedError


interface = AgentInterface(
    url="http://localhost/", protocol_binding="JSONRPC", protocol_version="1.0"
)
card = AgentCard(name="forward", supported_interfaces=[interface])
handler = DefaultRequestHandlerV2(Forward(), InMemoryTaskStore(), card)
routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
uvicorn.run(Starlette(routes=routes), port=int(os.environ["PORT"]))
