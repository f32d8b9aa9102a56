"""A stock ADK agent that asks a fake model, and then its peer."""

import os

import httpx
import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.models import BaseLlm, LlmResponse
from google.genai.types import GenerateContentResponseUsageMetadata, ModelContent


class FakeModel(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        usage = GenerateContentResponseUsageMetadata(
            prompt_token_count=11, candidates_token_count=3, total_token_count=14
        )
        yield LlmResponse(content=ModelContent("planned"), usage_metadata=usage)


card = os.environ["KYNOMESH_PEER_WORKER_URL"] + "/.well-known/agent-card.json"
http = httpx.AsyncClient(timeout=600, limits=httpx.Limits(max_keepalive_connections=0))
steps = [
    LlmAgent(name="planner", model=FakeModel(model="fake")),
    RemoteA2aAgent("worker", card, httpx_client=http),
]
port = int(os.environ["PORT"])
app = to_a2a(SequentialAgent(name="adk", sub_agents=steps), port=port)
uvicorn.run(app, port=port, access_log=False)
