"""A limit on each caller's sends, over three replicas. `make scenarios` runs this."""

import asyncio
import collections
import itertools
import json
import time

import httpx
import pytest
from harness import until

pytestmark = pytest.mark.anyio


async def test_a_caller_who_sends_ten_times_its_limit_gets_that_limit_and_another_gets_all(
    start_set,
):
    limit = {"perCaller": {"callsPerMinute": 600}}
    runner = start_set("a2a_1.py", scale={"min": 3, "max": 3}, rateLimit=limit)
    urls = []
    for number in 1, 2, 3:
        record = json.loads(runner.line_with(f"[a-{number} broker]").split("] ", 1)[1])
        metrics = f"http://{record['admin']}/metrics"
        until("its siblings", lambda url=metrics: "broker_ready_siblings 2" in httpx.get(url).text)
        urls.append(f"http://{record['listen']}/rpc")

    async def send_for_a_minute(address, sends):
        """With no credential, a caller is known by its address."""
        transport = httpx.AsyncHTTPTransport(local_address=address)
        client = httpx.AsyncClient(transport=transport, headers={"a2a-version": "1.0"}, timeout=60)
        began, calls = time.monotonic(), []
        for number, url in zip(range(sends), itertools.cycle(urls)):
            await asyncio.sleep(began + 60 * number / sends - time.monotonic())
            message = {"messageId": str(number), "role": "ROLE_USER", "parts": [{"text": "a"}]}
            call = {
                "jsonrpc": "2.0",
                "id": 1,
                "method": "SendMessage",
                "params": {"message": message},
            }
            calls.append(asyncio.create_task(client.post(url, json=call)))
        return collections.Counter(it.status_code for it in await asyncio.gather(*calls))

    greedy, modest = await asyncio.gather(
        send_for_a_minute("127.0.0.2", 6000), send_for_a_minute("127.0.0.3", 300)
    )
    print(f"of 6,000 sends: {dict(greedy)}; of another's 300: {dict(modest)}")
    assert 570 <= greedy[200] <= 630 and greedy[200] + greedy[429] == 6000
    assert modest == {200: 300}
