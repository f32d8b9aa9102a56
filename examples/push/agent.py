"""An agent whose tasks take a while, and which tells a caller's webhook of each change."""

import asyncio
import os

import httpx
import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandlerV2
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from starlette.applications import Starlette


class Worker(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work()
        await asyncio.sleep(1)
        await updater.add_artifact([new_text_part(context.get_user_input().upper())])
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


port = int(os.environ["PORT"])
url = f"http://127.0.0.1:{port}/"
card = AgentCard(
    name="worker",
    description="Answers in capitals, after a second.",
    version="1",
    capabilities=AgentCapabilities(push_notifications=True),
    supported_interfaces=[
        AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    ],
)
# It calls whatever URL a caller names. Before strangers may call it, restrict those.
webhooks = InMemoryPushNotificationConfigStore()
handler = DefaultRequestHandlerV2(
    Worker(),
    InMemoryTaskStore(),
    card,
    push_config_store=webhooks,
    push_sender=BasePushNotificationSender(httpx.AsyncClient(trust_env=False), webhooks),
)
routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
uvicorn.run(Starlette(routes=routes), port=port, access_log=False)
