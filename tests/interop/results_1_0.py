"""Uses every operation with a client of a2a-sdk 1.x, and returns what that client has seen."""

import grpc
import httpx
import pytest
from a2a.client import ClientCallContext, ClientConfig, create_client
from a2a.utils.errors import A2AError
from google.protobuf.json_format import MessageToDict, ParseDict

from a2a import types

DIALECTS = ["JSONRPC", "HTTP+JSON", "GRPC"]
PARTS = [
    {"text": "mirror ünïcode ✓\n", "mediaType": "text/markdown", "metadata": {"lang": "en"}},
    {"raw": "AP8QgA==", "filename": "a.png", "mediaType": "image/png"},
    {"url": "https://files.test/b.pdf", "mediaType": "application/pdf"},
    {"data": {"rows": [1, 2.5, None, True, {"deep": ""}]}},
    {"data": ["no", "object"]},
]


def connect(url, binding, streaming):
    config = ClientConfig(
        streaming=streaming,
        httpx_client=httpx.AsyncClient(timeout=60),
        grpc_channel_factory=grpc.aio.insecure_channel,
        supported_protocol_bindings=[binding],
    )
    return create_client(url, client_config=config)


def send(client, parts, task=None, **fields):
    parts = [{"text": parts}] if isinstance(parts, str) else parts
    message = {"messageId": "m", "role": "ROLE_USER", "parts": parts, "metadata": {"of": "message"}}
    if task:
        message |= {"messageId": "m2", "taskId": task.id, "contextId": task.context_id}
    request = ParseDict({"message": message} | fields, types.SendMessageRequest())
    context = ClientCallContext(service_parameters={"A2A-Extensions": "urn:test:colour"})
    return client.send_message(request, context=context)


async def collect(events):
    return [event async for event in events]


async def error_of(call):
    with pytest.raises(A2AError) as error:
        await call
    return error.type.__name__


async def results(url, binding, signal, takes_webhooks=True):
    """`signal` is the path of a file, which it makes in order to end a task."""
    blocking, streaming = [await connect(url, binding, it) for it in (False, True)]
    seen = {}
    [seen["send"]] = await collect(send(blocking, PARTS, metadata={"of": "request"}))
    [seen["message"]] = await collect(send(blocking, "reply"))
    seen["stream"] = await collect(send(streaming, "chunks"))
    seen["failure"] = await collect(send(streaming, "fail"))
    [seen["question"]] = await collect(send(blocking, "ask"))
    task = seen["question"].task

    hook = {"task_id": task.id, "id": "hook"}
    scheme = types.AuthenticationInfo(scheme="Bearer", credentials="secret")
    config = types.TaskPushNotificationConfig(
        **hook, url="http://127.0.0.1:9/", authentication=scheme
    )
    every_hook = types.ListTaskPushNotificationConfigsRequest(task_id=task.id)
    creating = blocking.create_task_push_notification_config(config)
    if takes_webhooks:
        seen["push"] = [
            await creating,
            await blocking.get_task_push_notification_config(
                types.GetTaskPushNotificationConfigRequest(**hook)
            ),
            await blocking.list_task_push_notification_configs(every_hook),
            await blocking.delete_task_push_notification_config(
                types.DeleteTaskPushNotificationConfigRequest(**hook)
            ),
            await blocking.list_task_push_notification_configs(every_hook),
        ]
    else:
        assert await error_of(creating) == "PushNotificationNotSupportedError"

    [seen["answer"]] = await collect(send(blocking, "blue", task))
    seen["get"] = [
        await blocking.get_task(types.GetTaskRequest(id=task.id, history_length=length))
        for length in (None, 0, 1)
    ]

    at_once = {"returnImmediately": True}
    [started] = await collect(send(blocking, "work", configuration=at_once))
    seen["cancel"] = (
        await blocking.cancel_task(types.CancelTaskRequest(id=started.task.id))
    ).status

    [started] = await collect(send(blocking, f"until {signal}", configuration=at_once))
    events = streaming.subscribe(types.SubscribeToTaskRequest(id=started.task.id))
    snapshot, update = await anext(events), await anext(events)
    assert snapshot.task.id == update.status_update.task_id == started.task.id
    signal.touch()
    seen["subscribe"] = (await collect(events))[-2:]
    signal.unlink()

    seen["errors"] = [
        await error_of(blocking.get_task(types.GetTaskRequest(id="unknown"))),
        await error_of(blocking.cancel_task(types.CancelTaskRequest(id="unknown"))),
        await error_of(collect(streaming.subscribe(types.SubscribeToTaskRequest(id="unknown")))),
        await error_of(blocking.cancel_task(types.CancelTaskRequest(id=task.id))),
    ]
    card = await blocking.get_extended_agent_card(types.GetExtendedAgentCardRequest())
    seen["card"] = [card.name, card.capabilities, *card.skills]
    return {name: plain(value) for name, value in seen.items()}


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    return MessageToDict(value) if hasattr(value, "DESCRIPTOR") else value
