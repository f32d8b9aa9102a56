"""Calls through a client of a2a-sdk 1.x."""

from a2a.helpers import new_text_message
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Role,
    SendMessageRequest,
    SubscribeToTaskRequest,
    TaskState,
)


def send(client, text, task=None):
    ids = {"task_id": task.id, "context_id": task.context_id} if task else {}
    message = new_text_message(text, role=Role.ROLE_USER, **ids)
    return client.send_message(SendMessageRequest(message=message))


async def collect(events):
    return [event async for event in events]


async def use_every_task_operation(client):
    """Takes a streaming client, and returns how many calls it made."""
    asked = await collect(send(client, "ask"))
    assert asked[-1].status_update.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    await collect(send(client, "hello", asked[0].task))
    done = await client.get_task(GetTaskRequest(id=asked[0].task.id))
    assert done.status.state == TaskState.TASK_STATE_COMPLETED
    assert done.artifacts[0].parts[0].text == "hello"

    waiting = send(client, "wait")
    task = (await anext(waiting)).task
    watching = client.subscribe(SubscribeToTaskRequest(id=task.id))
    assert (await anext(watching)).task.id == task.id
    await client.cancel_task(CancelTaskRequest(id=task.id))
    for stream in (waiting, watching):
        last = (await collect(stream))[-1]
        assert last.status_update.status.state == TaskState.TASK_STATE_CANCELED

    listed = await client.list_tasks(ListTasksRequest())
    assert {each.id for each in listed.tasks} == {done.id, task.id}
    return 7
