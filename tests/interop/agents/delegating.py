"""A stock a2a-sdk 1.x agent that streams each message to each of its peers, FAN_OUT times at once."""

import asyncio
import json
import os
from pathlib import Path

import httpx
import uvicorn
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandlerV2
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    AgentSkill,
    Role,
    SendMessageRequest,
)
from starlette.applications import Starlette

# Each hop adds a dot. This ends a loop that nothing else has.
MOST_HOPS = 120
PEERS = json.loads(Path(os.environ["KYNOMESH_TOPOLOGY_FILE"]).read_text())["peers"]
http = httpx.AsyncClient(timeout=600, limits=httpx.Limits(max_keepalive_connections=0))
clients = {}


async def delegate(url, text):
    # The SDK's client cannot read the events of LangGraph's server.
    if path := os.environ.get("GRAPH_PATH"):
        message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": text}]}
        call = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage"}
        headers = {"a2a-version": "1.0", "accept": "text/event-stream"}
        await http.post(url + path, json=call | {"params": {"message": message}}, headers=headers)
        return
    if url not in clients:
        clients[url] = await create_client(url, ClientConfig(httpx_client=http))
    message = new_text_message(text, role=Role.ROLE_USER)
    async for _ in clients[url].send_message(SendMessageRequest(message=message)):
        pass


class Delegating(AgentExecutor):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        text = context.get_user_input()
        peers = PEERS * int(os.environ.get("FAN_OUT", "1")) * (text.count(".") < MOST_HOPS)
        calls = [delegate(peer["url"], text + ".") for peer in peers]
        errors = [str(it) for it in await asyncio.gather(*calls, return_exceptions=True) if it]
        await task.complete(new_text_message(" ".join(errors) or "done"))

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


port = int(os.environ["PORT"])
url = f"http://127.0.0.1:{port}/"
card = AgentCard(
    name="delegating",
    description="Passes each message on.",
    version="1",
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="pass", name="Pass", description="Passes on.", tags=["text"])],
    capabilities=AgentCapabilities(streaming=True),
    supported_interfaces=[
        AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    ],
)
handler = DefaultRequestHandlerV2(Delegating(), InMemoryTaskStore(), card)
routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
uvicorn.run(Starlette(routes=routes), port=port, access_log=False)
