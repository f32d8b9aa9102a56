"""A stock a2a-sdk 0.3 agent on PORT or a free one. It behaves like the one in echo.py."""

import asyncio
import json
import os
import socket

import grpc
import uvicorn
from a2a.grpc.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Part, TextPart
from a2a.utils import new_task


class Echo(AgentExecutor):
    async def execute(self, context, event_queue):
        task = context.current_task
        if task is None:
            task = new_task(context.message)
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work()
        if context.get_user_input() == "ask":
            await updater.requires_input(final=True)
            return
        if context.get_user_input() == "wait":
            await asyncio.Event().wait()
        if context.get_user_input() == "sleep":
            await asyncio.sleep(3)
        await updater.add_artifact([Part(root=TextPart(text=context.get_user_input()))])
        await updater.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def main():
    listener = socket.create_server(("127.0.0.1", int(os.environ.get("PORT", "0"))))
    http = f"localhost:{listener.getsockname()[1]}"
    server = grpc.aio.server()
    target = f"localhost:{server.add_insecure_port('127.0.0.1:0')}"
    card = AgentCard(
        name="public",
        description="Echoes.",
        version="1",
        url=f"http://{http}/",
        additional_interfaces=[
            AgentInterface(url=f"http://{http}/rest", transport="HTTP+JSON"),
            AgentInterface(url=target, transport="GRPC"),
        ],
        capabilities=AgentCapabilities(streaming=True),
        supports_authenticated_extended_card=True,
        default_input_modes=["text"],
        default_output_modes=["text"],
        skills=[],
    )
    extended = card.model_copy(update={"name": "extended"})
    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore())
    add_A2AServiceServicer_to_server(GrpcHandler(extended, handler), server)
    await server.start()
    app = A2AStarletteApplication(card, handler, extended_agent_card=extended).build()
    app.mount("/rest", A2ARESTFastAPIApplication(card, handler, extended).build())
    print(json.dumps({"message": "listening", "http": http}), flush=True)
    await uvicorn.Server(uvicorn.Config(app)).serve([listener])


asyncio.run(main())
