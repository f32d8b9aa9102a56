"""A stock a2a-sdk 0.3 agent that serves JSON-RPC, or the binding it is given.

It behaves like one_dialect_1_0.py.
"""

import asyncio
import itertools
import json
import os
import socket
import sys

import grpc
import uvicorn
from a2a.grpc.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentSkill, Part, TaskState, TextPart
from a2a.utils import new_agent_text_message, new_task


def text_parts(text):
    return [Part(root=TextPart(text=text))]


class Mirror(AgentExecutor):
    async def execute(self, context, event_queue):
        word, *rest = context.get_user_input().split()
        if word == "reply":
            await event_queue.enqueue_event(new_agent_text_message("a message"))
            return
        task = context.current_task or new_task(context.message)
        if context.current_task is None:
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)

        def saying(text):
            return updater.new_agent_message(text_parts(text))

        await updater.start_work()
        if word == "ask":
            await updater.requires_input(saying("Which colour?"), final=True)
        elif word == "fail":
            await updater.failed(saying("Out of paint"))
        elif word == "chunks":
            for at, text in enumerate("abc"):
                flags = {"append": at > 0, "last_chunk": at == 2}
                await updater.add_artifact(text_parts(text), artifact_id="letters", **flags)
            await updater.complete()
        else:
            for step in itertools.count() if word == "work" else []:
                await updater.update_status(TaskState.working, saying(f"step {step}"))
                await asyncio.sleep(0.25)
            while word == "until" and not os.path.exists(rest[0]):
                await updater.start_work()
                await asyncio.sleep(0.02)
            seen = {
                "message": context.message.metadata or {},
                "request": context.metadata,
                "extensions": sorted(context.requested_extensions),
            }
            parts = context.message.parts
            await updater.add_artifact(parts, artifact_id="mirror", name="Mirror", metadata=seen)
            await updater.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def main(binding="JSONRPC"):
    listener = socket.create_server(("127.0.0.1", 0))
    http = f"localhost:{listener.getsockname()[1]}"
    server = grpc.aio.server()
    target = f"localhost:{server.add_insecure_port('127.0.0.1:0')}"
    card = AgentCard(
        name="Mirror Agent",
        description="Mirrors a message.",
        version="1",
        url={"JSONRPC": f"http://{http}/", "HTTP+JSON": f"http://{http}/rest", "GRPC": target}[
            binding
        ],
        preferred_transport=binding,
        capabilities=AgentCapabilities(streaming=True, push_notifications=True),
        supports_authenticated_extended_card=True,
        default_input_modes=[],
        default_output_modes=[],
        skills=[AgentSkill(id="paint", name="Paint", description="Paints a wall.", tags=[])],
    )
    handler = DefaultRequestHandler(
        Mirror(), InMemoryTaskStore(), push_config_store=InMemoryPushNotificationConfigStore()
    )
    extended = card.model_copy(update={"name": "extended"})
    app = A2AStarletteApplication(card, handler, extended_agent_card=extended).build()
    if binding == "HTTP+JSON":
        app.mount("/rest", A2ARESTFastAPIApplication(card, handler, extended).build())
    if binding == "GRPC":
        add_A2AServiceServicer_to_server(GrpcHandler(extended, handler), server)
        await server.start()
    print(json.dumps({"message": "listening", "http": http}), flush=True)
    await uvicorn.Server(uvicorn.Config(app, access_log=False)).serve([listener])


asyncio.run(main(*sys.argv[1:]))
