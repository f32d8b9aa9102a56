"""A stock agent whose tasks are those of the benchmark's own agent: 2 KB, whole or in 40 chunks.

Its arguments are a port, and then a PostgreSQL database unless it is to keep tasks in memory.
"""

import asyncio
import sys

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandlerV2
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import DatabaseTaskStore, InMemoryTaskStore, TaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from a2a.utils.errors import UnsupportedOperationError
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette

TEXT_BYTES = 1600
CHUNK_SECONDS = 0.025
CHUNKS_AT_PATH = {"/rpc": 1, "/long-task": 1, "/chunks": 40}


class Writer(AgentExecutor):
    def __init__(self, chunks: int) -> None:
        self.chunks = chunks

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        for number in range(self.chunks):
            if self.chunks > 1:
                await asyncio.sleep(CHUNK_SECONDS)
            part = new_text_part("x" * (TEXT_BYTES // self.chunks))
            await updater.add_artifact([part], artifact_id="a", append=number > 0)
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise UnsupportedOperationError


port = int(sys.argv[1])
store: TaskStore = InMemoryTaskStore()
if len(sys.argv) > 2:
    store = DatabaseTaskStore(create_async_engine(f"postgresql+asyncpg://{sys.argv[2]}"))
card = AgentCard(
    name="writer",
    description="Writes a text.",
    version="1",
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="write", name="write", description="Writes a text.", tags=["text"])],
    capabilities=AgentCapabilities(streaming=True),
    supported_interfaces=[
        AgentInterface(
            url=f"http://127.0.0.1:{port}{path}", protocol_binding="JSONRPC", protocol_version="1.0"
        )
        for path in CHUNKS_AT_PATH
    ],
)
routes = [*create_agent_card_routes(card)]
for path, chunks in CHUNKS_AT_PATH.items():
    routes += create_jsonrpc_routes(DefaultRequestHandlerV2(Writer(chunks), store, card), path)
uvicorn.run(Starlette(routes=routes), port=port, log_level="critical")
