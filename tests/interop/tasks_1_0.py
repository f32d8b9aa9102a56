"""Starts and reads tasks with a client of a2a-sdk 1.x. tasks_0_3.py has the same functions."""

import grpc
import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import GetTaskRequest, TaskState
from a2a.utils.errors import TaskNotFoundError
from calls import collect, send

AGENT = "a2a_1.py"


def connect(url, binding, style="blocking"):
    config = ClientConfig(
        streaming=style == "streamed",
        polling=style == "non-blocking",
        httpx_client=httpx.AsyncClient(timeout=60),
        grpc_channel_factory=grpc.aio.insecure_channel,
        supported_protocol_bindings=[binding],
    )
    return create_client(url, config)


async def start_task(client, text):
    return (await collect(send(client, text)))[0].task.id


async def get_task(client, id_):
    """None if it is not found."""
    try:
        return await client.get_task(GetTaskRequest(id=id_))
    except TaskNotFoundError:
        return None


def is_completed(task):
    return task.status.state == TaskState.TASK_STATE_COMPLETED


def as_told_on(_binding, task):
    """Each binding has all of a task."""
    return task
