"""A stock a2a-sdk 1.x agent on PORT, or on free TCP ports."""

import asyncio
import contextlib
import json
import os
import socket
import time

import grpc
import uvicorn
from a2a.server.request_handlers import DefaultRequestHandlerV2, GrpcHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from echo import Echo, card
from starlette.applications import Starlette


async def main():
    listener = socket.create_server(("127.0.0.1", int(os.environ.get("PORT", "0"))))
    http = f"localhost:{listener.getsockname()[1]}"
    server = grpc.aio.server()
    target = f"localhost:{server.add_insecure_port('127.0.0.1:0')}"
    echo, public = Echo(), card("public", http, target)
    handler = DefaultRequestHandlerV2(
        agent_executor=echo,
        task_store=InMemoryTaskStore(),
        agent_card=public,
        extended_agent_card=card("extended", http, target),
    )
    add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
    await server.start()
    routes = [
        *create_agent_card_routes(public),
        *create_jsonrpc_routes(handler, "/rpc"),
        *create_rest_routes(handler, path_prefix="/rest"),
    ]
    print(json.dumps({"message": "listening", "http": http}), flush=True)

    @contextlib.asynccontextmanager
    async def lifespan(_):
        echo.started = time.monotonic()
        yield

    app = Starlette(routes=routes, lifespan=lifespan)
    await uvicorn.Server(uvicorn.Config(app, access_log=False)).serve([listener])


asyncio.run(main())
