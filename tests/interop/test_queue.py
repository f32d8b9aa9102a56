"""Bursts from the stock client, at three replicas of a stock agent with a cap of 4 and a queue.

Each test prints its times, which `pytest -rP` shows.
"""

import asyncio
import collections
import itertools
import json
import time

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_text_message
from a2a.types import Role, SendMessageRequest, TaskState
from calls import collect

pytestmark = pytest.mark.anyio
CAP = 4


@pytest.fixture
async def call(start_set, tmp_path):
    """Makes one call of a second, as some tenant, and returns how long it took."""
    limit = {"maxInFlight": CAP, "queue": {"maxWaitSeconds": 60}}
    runner = start_set("a2a_1.py", scale={"min": 3, "max": 3}, rateLimit=limit)
    for number in range(1, 4):
        runner.line_with(f'"replica":"a-{number}"', "is ready")
    url, log = json.loads(runner.line_with('"entry":true'))["url"], tmp_path / "work"
    async with httpx.AsyncClient(timeout=90) as http:
        client = await create_client(url, ClientConfig(httpx_client=http, streaming=False))

        async def call(tenant=""):
            message, began = new_text_message(f"work {log}", role=Role.ROLE_USER), time.monotonic()
            request = SendMessageRequest(message=message, tenant=tenant)
            (reply,) = await collect(client.send_message(request))
            assert reply.task.status.state == TaskState.TASK_STATE_COMPLETED
            return time.monotonic() - began

        yield call
    assert max(itertools.accumulate(1 if it == "+" else -1 for it in log.read_text())) == CAP


async def test_a_burst_of_twenty_calls_all_succeed(call):
    seconds = await asyncio.gather(*(call() for _ in range(20)))
    print(f"the last of 20 calls ended after {max(seconds):.2f} s")


async def keep_calling(call, tenant, served, is_over):
    while not is_over():
        await call(tenant)
        served[tenant] += not is_over()


async def test_a_polite_tenant_is_served_at_once_beside_a_loud_one(call):
    served, seconds = collections.Counter(), []
    async with asyncio.TaskGroup() as group:
        for _ in range(16):
            group.create_task(keep_calling(call, "loud", served, lambda: len(seconds) == 6))
        for _ in range(6):
            seconds.append(await call("polite"))
    print(f"the polite calls took {[round(it, 2) for it in seconds]} s")
    # Each waits for the slots of one round at most. In the order of arrival it would wait for four.
    assert served["loud"] <= len(seconds) * 2 * CAP, served


async def test_four_tenants_get_equal_shares_however_many_calls_each_has_open(call):
    served, open_calls = collections.Counter(), {"a": 2, "b": 2, "c": 4, "d": 8}
    tenants = itertools.chain(*itertools.zip_longest(*([it] * n for it, n in open_calls.items())))
    callers = (
        keep_calling(call, tenant, served, lambda: served.total() >= 80)
        for tenant in tenants
        if tenant
    )
    await asyncio.gather(*callers)
    print(f"calls served: {dict(served)}")
    assert all(18 <= served[tenant] <= 22 for tenant in open_calls), served
