"""Two ADK agents that need no model. The front one hands each message to the shouter."""

import asyncio
import os
import ssl
from collections.abc import AsyncGenerator
from pathlib import Path

import httpx
import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import BaseAgent, InvocationContext
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.events import Event
from google.genai.types import ModelContent


class Shouter(BaseAgent):
    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        await asyncio.sleep(1)  # A model would think here.
        parts = ctx.user_content.parts if ctx.user_content else None
        text = "".join(part.text or "" for part in parts or [])
        yield Event(author=self.name, content=ModelContent(text.upper()))


def remote(name: str, url: str) -> RemoteA2aAgent:
    # In a cluster a peer's URL is https, and the set's own authority vouches for it.
    authority = Path(os.environ["KYNOMESH_TOPOLOGY_FILE"]).with_name("ca.crt")
    client = httpx.AsyncClient(verify=ssl.create_default_context(cafile=authority), timeout=600)
    return RemoteA2aAgent(name, f"{url}/.well-known/agent-card.json", httpx_client=client)


name, port = os.environ["KYNOMESH_AGENTDEPLOY_NAME"], int(os.environ["PORT"])
peer = os.environ.get("KYNOMESH_PEER_SHOUTER_URL")
agent = remote(name, peer) if peer else Shouter(name=name, description="Answers in capitals.")
uvicorn.run(to_a2a(agent, port=port), port=port, access_log=False)
