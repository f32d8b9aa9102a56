"""A graph for LangGraph's server, with a fake model. It holds a message that names a file until that exists."""

import asyncio
import re
from pathlib import Path

from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, MessagesState, StateGraph


async def answer(state):
    text = " ".join(message.text for message in state["messages"])
    for name in re.findall(r"until <(.*?)>", text):
        while not await asyncio.to_thread(Path(name).exists):
            await asyncio.sleep(1)
    return {"messages": [await FakeListChatModel(responses=["answered"]).ainvoke(text)]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
