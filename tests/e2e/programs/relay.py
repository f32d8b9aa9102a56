"""An agent on the Kynomesh SDK, as it comes. It answers with its pod's name and its peers'."""

import asyncio
import os

from a2a.helpers import get_message_text, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.types import AgentCard, AgentInterface, Role, SendMessageRequest
from kynomesh import client, server


class Relay(AgentExecutor):
    async def execute(self, context, event_queue):
        pods = [os.environ["POD_NAME"]]
        for name in client.peers():
            request = SendMessageRequest(message=new_text_message("hello", role=Role.ROLE_USER))
            peer = await client.peer_client(name)
            pods += [get_message_text(event.message) async for event in peer.send_message(request)]
        await event_queue.enqueue_event(new_text_message(" ".join(pods)))

    async def cancel(self, context, event_queue):
        raise NotImplementedError


binding = os.environ["BINDING"]
url = {"JSONRPC": "http://localhost:8088/a2a/jsonrpc", "GRPC": "localhost:8089"}[binding]
interface = AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")
about = os.environ.get("ABOUT", "")
card = AgentCard(name="relay", description=about, supported_interfaces=[interface])
asyncio.run(server.start(Relay(), card))
