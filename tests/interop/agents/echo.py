"""What the agents on a2a-sdk 1.x do: echo, ask for input on "ask", and never finish on "wait".

Each task fails while the file exists that FAIL_IF_EXISTS names. On "work FILE" it works for a
second, and notes the start and the end in that file. On "tell HOST PORT" it sends the message's id
there over UDP, with the seconds since `started` if this is its first task. On "remember WORD" it
keeps that word for the context, and on "recall" it answers with it. On "sleep SECONDS" it takes so long.
"""

import asyncio
import os
import socket
import time

from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.tasks import TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


class Echo(AgentExecutor):
    started = None

    def __init__(self):
        self.remembered = {}

    def tell(self, message_id, host, port):
        age = f"{time.monotonic() - self.started}" if self.started else ""
        self.started = None
        with socket.socket(type=socket.SOCK_DGRAM) as witness:
            witness.sendto(f"{message_id} {age}".encode(), (host, int(port)))

    async def execute(self, context, event_queue):
        task = context.current_task
        if task is None:
            task = new_task_from_user_message(context.message)
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work()
        text = context.get_user_input()
        if os.path.exists(os.environ.get("FAIL_IF_EXISTS", "")):
            await updater.failed()
            return
        if text == "ask":
            await updater.requires_input()
            return
        if text == "wait":
            await asyncio.Event().wait()
        match text.split():
            case ["work", path]:
                append(path, "+")
                await asyncio.sleep(1)
                append(path, "-")
            case ["tell", host, port]:
                self.tell(context.message.message_id, host, port)
            case ["sleep", seconds]:
                await asyncio.sleep(float(seconds))
            case ["remember", word]:
                self.remembered[task.context_id] = word
            case ["recall"]:
                text = self.remembered.get(task.context_id, "nothing")
        await updater.add_artifact([new_text_part(text)])
        await updater.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def card(name, http, grpc):
    urls = {"JSONRPC": f"http://{http}/rpc", "HTTP+JSON": f"http://{http}/rest", "GRPC": grpc}
    return AgentCard(
        name=name,
        version="1",
        capabilities=AgentCapabilities(streaming=True, extended_agent_card=True),
        supported_interfaces=[
            AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")
            for binding, url in urls.items()
        ],
    )
