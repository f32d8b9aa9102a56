"""Uses every operation with a client of a2a-sdk 0.3, and returns what that client has seen."""

import httpx
import pytest
from a2a.client import ClientConfig, ClientFactory
from a2a.client.errors import A2AClientJSONRPCError

from a2a import types

DIALECTS = ["0.3"]
PARTS = [
    {"kind": "text", "text": "mirror ünïcode ✓\n", "metadata": {"lang": "en"}},
    {"kind": "file", "file": {"bytes": "AP8QgA==", "name": "a.png", "mimeType": "image/png"}},
    {"kind": "file", "file": {"uri": "https://files.test/b.pdf", "mimeType": "application/pdf"}},
    {"kind": "data", "data": {"rows": [1, 2.5, None, True, {"deep": ""}]}},
]


def connect(url, **settings):
    config = ClientConfig(httpx_client=httpx.AsyncClient(timeout=60), **settings)
    return ClientFactory.connect(url, client_config=config, extensions=["urn:test:colour"])


def send(client, parts, task=None, **options):
    parts = [{"kind": "text", "text": parts}] if isinstance(parts, str) else parts
    message = {"messageId": "m", "role": "user", "parts": parts, "metadata": {"of": "message"}}
    if task:
        message |= {"messageId": "m2", "taskId": task.id, "contextId": task.context_id}
    return client.send_message(types.Message(**message), **options)


async def collect(events):
    """Each update as it came. The client changes its copy of a task as updates come."""
    events = (it if isinstance(it, types.Message) else it[1] or it[0] async for it in events)
    return [event.model_copy(deep=True) async for event in events]


async def error_of(call):
    with pytest.raises(A2AClientJSONRPCError) as error:
        await call
    return error.value.error.code


async def results(url, _binding, signal, takes_webhooks=True):
    """`signal` is the path of a file, which it makes in order to end a task."""
    blocking, streaming = await connect(url, streaming=False), await connect(url)
    seen = {}
    [seen["send"]] = await collect(send(blocking, PARTS, request_metadata={"of": "request"}))
    [seen["message"]] = await collect(send(blocking, "reply"))
    seen["stream"] = await collect(send(streaming, "chunks"))
    seen["failure"] = await collect(send(streaming, "fail"))
    [task] = await collect(send(blocking, "ask"))
    seen["question"] = task

    scheme = {"schemes": ["Bearer"], "credentials": "secret"}
    hook = {"id": "hook", "url": "http://127.0.0.1:9/", "authentication": scheme}
    config = types.TaskPushNotificationConfig(task_id=task.id, push_notification_config=hook)
    asked = types.GetTaskPushNotificationConfigParams(
        id=task.id, push_notification_config_id="hook"
    )
    creating = blocking.set_task_callback(config)
    if takes_webhooks:
        seen["push"] = [await creating, await blocking.get_task_callback(asked)]
        # This client has no methods for these two.
        for verb in "list", "delete", "list":
            method = f"tasks/pushNotificationConfig/{verb}"
            params = plain(asked) if verb == "delete" else {"id": task.id}
            call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            reply = (await httpx.AsyncClient().post(blocking._card.url, json=call)).json()
            seen["push"].append(reply.get("error") or reply.get("result"))
    else:
        assert await error_of(creating) == -32003

    [seen["answer"]] = await collect(send(blocking, "blue", task))
    seen["get"] = [
        await blocking.get_task(types.TaskQueryParams(id=task.id, history_length=length))
        for length in (None, 0, 1)
    ]

    polling = await connect(url, streaming=False, polling=True)
    [started] = await collect(send(polling, "work"))
    seen["cancel"] = (await blocking.cancel_task(types.TaskIdParams(id=started.id))).status

    [started] = await collect(send(polling, f"until {signal}"))
    events = streaming.resubscribe(types.TaskIdParams(id=started.id))
    assert (await anext(events))[0].id == started.id
    signal.touch()
    seen["subscribe"] = (await collect(events))[-2:]
    signal.unlink()

    unknown = types.TaskIdParams(id="unknown")
    seen["errors"] = [
        await error_of(blocking.get_task(types.TaskQueryParams(id="unknown"))),
        await error_of(blocking.cancel_task(unknown)),
        await error_of(collect(streaming.resubscribe(unknown))),
        await error_of(blocking.cancel_task(types.TaskIdParams(id=task.id))),
    ]
    card = await blocking.get_card()
    seen["card"] = [card.name, card.capabilities, *card.skills]
    return {name: plain(value) for name, value in seen.items()}


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    if not hasattr(value, "model_dump"):
        return value
    return value.model_dump(mode="json", exclude_none=True)
