"""Starts and reads tasks with a client of a2a-sdk 0.3. tasks_1_0.py has the same functions."""

import grpc
import httpx
from a2a.client import ClientConfig, ClientFactory, create_text_message_object
from a2a.client.errors import A2AClientHTTPError, A2AClientJSONRPCError
from a2a.types import TaskQueryParams, TaskState

AGENT = "a2a_0_3.py"


def connect(url, binding, style="blocking"):
    config = ClientConfig(
        streaming=style == "streamed",
        polling=style == "non-blocking",
        httpx_client=httpx.AsyncClient(timeout=60),
        grpc_channel_factory=grpc.aio.insecure_channel,
        supported_transports=[binding],
    )
    return ClientFactory.connect(url, client_config=config)


async def start_task(client, text):
    events = client.send_message(create_text_message_object(content=text))
    return [task.id async for task, _ in events][-1]


async def get_task(client, id_):
    """None if it is not found."""
    try:
        return await client.get_task(TaskQueryParams(id=id_))
    except (A2AClientJSONRPCError, A2AClientHTTPError, grpc.RpcError) as error:
        if is_not_found(error):
            return None
        raise


def is_not_found(error):
    if isinstance(error, A2AClientJSONRPCError):
        return error.error.code == -32001
    if isinstance(error, A2AClientHTTPError):
        return error.status_code == 404
    return error.code() == grpc.StatusCode.NOT_FOUND


def is_completed(task):
    return task.status.state == TaskState.completed


def as_told_on(binding, task):
    """This SDK gives a status its time only on JSON-RPC, so no broker sees that on the others."""
    if binding == "JSONRPC":
        return task
    return task.model_copy(update={"status": task.status.model_copy(update={"timestamp": None})})
