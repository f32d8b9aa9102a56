"""A task that outlasts an MCP host's patience, with the default wait. `make scenarios` runs it."""

import anyio
import pytest
from mcp_host import TRANSPORTS, connect, result_of_long_task, url_of


@pytest.mark.anyio
async def test_a_task_of_90_seconds_gives_its_result_on_both_transports(start, start_agent):
    url = url_of(start_agent("one_dialect_1_0.py", "JSONRPC"))

    async def run(transport):
        async with connect(start, transport, url) as host:
            result, calls, progress = await result_of_long_task(host, 90)
        print(transport, f"{calls} calls, {len(progress)} progress notifications")
        assert (result.content[0].text, result.is_error) == ("work 90", False)
        assert calls > 1 and "step 359" in progress

    async with anyio.create_task_group() as both:
        for transport in TRANSPORTS:
            both.start_soon(run, transport)
