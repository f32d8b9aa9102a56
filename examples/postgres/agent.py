"""An agent whose replicas share one task store, so that any of them can continue any task.

It asks for the caller's name, and then greets them. DATABASE_URL names a PostgreSQL database.
"""

import os

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandlerV2
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import DatabaseTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from a2a.utils.errors import UnsupportedOperationError
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette


class Greeter(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = context.current_task
        if task is None and context.message:
            task = new_task_from_user_message(context.message)
            await event_queue.enqueue_event(task)
            updater = TaskUpdater(event_queue, task.id, task.context_id)
            question = updater.new_agent_message([new_text_part("What is your name?")])
            await updater.requires_input(question)
        elif task:
            updater = TaskUpdater(event_queue, task.id, task.context_id)
            await updater.add_artifact([new_text_part(f"Hello, {context.get_user_input()}.")])
            await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise UnsupportedOperationError


port = int(os.environ["PORT"])
url = f"http://127.0.0.1:{port}/"
card = AgentCard(
    name="greeter",
    description="Asks for a name, and greets it.",
    version="1",
    capabilities=AgentCapabilities(streaming=True),
    supported_interfaces=[
        AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    ],
)
store = DatabaseTaskStore(create_async_engine(os.environ["DATABASE_URL"]))
handler = DefaultRequestHandlerV2(Greeter(), store, card)
routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
uvicorn.run(Starlette(routes=routes), port=port, access_log=False)
