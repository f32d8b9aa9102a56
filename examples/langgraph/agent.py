"""A graph that needs no model. LangGraph's server offers A2A for any graph with `messages`."""

import asyncio

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph


async def shout(state: MessagesState) -> MessagesState:
    await asyncio.sleep(1)  # A model would think here.
    return {"messages": [AIMessage(state["messages"][-1].text.upper())]}


graph = StateGraph(MessagesState).add_node(shout).add_edge(START, "shout").compile()
