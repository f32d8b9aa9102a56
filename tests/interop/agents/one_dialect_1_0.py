"""A stock a2a-sdk 1.x agent that serves only the binding that it is given.

By the first word of its text it asks a question, answers in chunks, fails, or replies with a message.
Otherwise its artifact mirrors the request, after "work [SECONDS]" or "until FILE" if it is told so.
one_dialect_0_3.py behaves the same.
"""

import asyncio
import itertools
import json
import os
import socket
import sys

import grpc
import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandlerV2, GrpcHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from a2a.types.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette


class Mirror(AgentExecutor):
    async def execute(self, context, event_queue):
        word, *rest = context.get_user_input().split()
        if word == "reply":
            await asyncio.sleep(float(rest[0]) if rest else 0)
            await event_queue.enqueue_event(new_text_message("a message"))
            return
        task = context.current_task or new_task_from_user_message(context.message)
        if context.current_task is None:
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)

        def saying(text):
            return updater.new_agent_message([new_text_part(text)])

        await updater.start_work()
        if word == "ask":
            await updater.requires_input(saying("Which colour?"))
        elif word == "fail":
            await updater.failed(saying("Out of paint"))
        elif word == "chunks":
            for at, text in enumerate("abc"):
                flags = {"append": at > 0, "last_chunk": at == 2}
                await updater.add_artifact([new_text_part(text)], artifact_id="letters", **flags)
            await updater.complete()
        else:
            if word == "work":
                for step in range(int(rest[0]) * 4) if rest else itertools.count():
                    await updater.start_work(saying(f"step {step}"))
                    await asyncio.sleep(0.25)
            while word == "until" and not os.path.exists(rest[0]):
                await updater.start_work()
                await asyncio.sleep(0.02)
            seen = {
                "message": MessageToDict(context.message.metadata),
                "request": context.metadata,
                "extensions": sorted(context.requested_extensions),
            }
            parts = list(context.message.parts)
            await updater.add_artifact(parts, artifact_id="mirror", name="Mirror", metadata=seen)
            await updater.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def main(binding, *flags):
    listener = socket.create_server(("127.0.0.1", 0))
    http = f"localhost:{listener.getsockname()[1]}"
    server = grpc.aio.server()
    url = f"http://{http}/a2a"
    if binding == "GRPC":
        url = f"localhost:{server.add_insecure_port('127.0.0.1:0')}"

    def card(name):
        return AgentCard(
            name=name,
            description="Mirrors a message.",
            version="1",
            capabilities=AgentCapabilities(
                streaming="no-streaming" not in flags,
                push_notifications=True,
                extended_agent_card=True,
            ),
            skills=[AgentSkill(id="paint", name="Paint", description="Paints a wall.")],
            supported_interfaces=[
                AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")
            ],
        )

    handler = DefaultRequestHandlerV2(
        agent_executor=Mirror(),
        task_store=InMemoryTaskStore(),
        agent_card=card("Mirror Agent"),
        extended_agent_card=card("extended"),
        push_config_store=InMemoryPushNotificationConfigStore(),
    )
    routes = create_agent_card_routes(card("Mirror Agent"))
    if binding == "GRPC":
        add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
        await server.start()
    elif binding == "JSONRPC":
        routes += create_jsonrpc_routes(handler, "/a2a")
    else:
        routes += create_rest_routes(handler, path_prefix="/a2a")
    print(json.dumps({"message": "listening", "http": http}), flush=True)
    config = uvicorn.Config(Starlette(routes=routes), access_log=False)
    await uvicorn.Server(config).serve([listener])


asyncio.run(main(*sys.argv[1:]))
