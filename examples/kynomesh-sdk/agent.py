"""An agent on the Kynomesh SDK, which signs a message and passes it to its peers."""

import asyncio
import os
import signal
import sys

from a2a.helpers import get_message_text, new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.types import AgentCard, AgentInterface, Role, SendMessageRequest
from a2a.utils.errors import UnsupportedOperationError
from kynomesh import client, server
from kynomesh.client import _topology

NAME = os.environ["KYNOMESH_AGENTDEPLOY_NAME"]

# All that `kynomesh up` needs. In a pod the SDK finds its sockets and its peers unaided.
options = []
if "POD_NAME" not in os.environ:
    _topology._topology_path = os.environ["KYNOMESH_TOPOLOGY_FILE"]
    options.append(server.with_http_address(f"127.0.0.1:{os.environ['PORT']}"))
    options.append(server.with_grpc_address(f"127.0.0.1:{os.environ['GRPC_PORT']}"))


class Relay(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        text = f"{context.get_user_input()} > {NAME}"
        for name in client.peers():
            request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
            async for event in (await client.peer_client(name)).send_message(request):
                text = get_message_text(event.message)
        await event_queue.enqueue_event(new_text_message(text))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise UnsupportedOperationError


# The broker puts its own address in place of these.
urls = {"JSONRPC": "http://localhost/a2a/jsonrpc", "GRPC": "localhost:8089"}
card = AgentCard(
    name=NAME,
    description="Signs a message and passes it on.",
    version="1",
    supported_interfaces=[
        AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")
        for binding, url in urls.items()
    ],
)
# The SDK sets no handler. Without one, SIGTERM is ignored where this is a container's first process.
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
asyncio.run(server.start(Relay(), card, *options))
