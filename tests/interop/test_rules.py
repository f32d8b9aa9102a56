"""Rules, and tokens that run out, with the official clients and a real OpenID provider."""

import asyncio
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import httpx2
import pytest
from a2a.types import CancelTaskRequest, GetTaskRequest
from a2a.utils.errors import A2AError, TaskNotFoundError
from calls import collect, send
from credentials import connect, log_in, start_issuer
from harness import BINDINGS, KYNOMESH, until
from mcp.client.streamable_http import streamable_http_client
from mcp_host import connect as connect_host
from mcp_host import result_of_long_task

from mcp import Client

pytestmark = pytest.mark.anyio
HERE = Path(__file__).parent
RULES = [
    {"require": {"groups": ["finance"]}},
    {"agents": ["a"], "require": {"groups": ["sales"]}, "operations": ["send", "read"]},
    {"require": {"groups": ["support"]}, "operations": ["read", "cancel"]},
]
# By each user's group: what becomes of a send, and of a read and a cancel of its task.
EXPECTED = {
    "finance": ["served", "served", "served"],
    "sales": ["served", "served", "denied"],
    "support": ["denied", "no task", "no task"],
    "guests": ["denied", "denied", "denied"],
}


def outcome(text):
    if re.search("403|PERMISSION_DENIED|no rule lets", text):
        return "denied"
    return "no task" if re.search("(?i)not ?found", text) else text


async def with_python(url, binding, token):
    client = await connect(url, binding, "kynomeshJwt", token, streaming=False, polling=True)
    ids = ["unknown"]

    async def begin():
        ids.append((await collect(send(client, "wait")))[0].task.id)

    async def result(call):
        try:
            await call
        except (A2AError, TaskNotFoundError) as error:
            return outcome(repr(error))
        return "served"

    return [
        await result(begin()),
        await result(client.get_task(GetTaskRequest(id=ids[-1]))),
        await result(client.cancel_task(CancelTaskRequest(id=ids[-1]))),
    ]


async def with_javascript(url, binding, token):
    command = ["node", HERE / "javascript/use_operations.js", url, binding, token]
    printed = await asyncio.to_thread(subprocess.check_output, command, timeout=90)
    return [outcome(it) for it in json.loads(printed).values()]


@pytest.fixture
def ruled_set(start, start_set):
    """Returns a function that starts a set with these fields, and each user's token."""
    issuer = start_issuer(start)
    for group in EXPECTED:
        httpx.put(f"{issuer}/users/{group}", json={"groups": [group]}).raise_for_status()
    security = {"callers": {"jwt": [{"issuer": issuer, "audiences": ["team"]}]}, "rules": RULES}
    tokens = {group: log_in(issuer, group) for group in EXPECTED}
    return lambda **fields: start_set("a2a_1.py", {"security": security}, **fields), tokens


async def assert_rules_hold(url, tokens, groups=EXPECTED):
    for client in with_python, with_javascript:
        cases = [(binding, group) for binding in BINDINGS for group in groups]
        found = await asyncio.gather(*(client(url, it, tokens[group]) for it, group in cases))
        assert dict(zip(cases, found, strict=True)) == {it: EXPECTED[it[1]] for it in cases}


async def test_each_rule_admits_and_refuses_as_written_at_either_of_two_replicas(ruled_set):
    up, tokens = ruled_set
    runner = up(scale={"min": 2, "max": 2})
    daemon = json.loads(runner.line_with("every agent is ready"))["daemon"]
    first = json.loads(runner.line_with("[a-1 broker]", '"listening"').split("] ", 1)[1])
    metrics = f"http://{first['admin']}/metrics"
    until("its sibling", lambda: "broker_ready_siblings 1" in httpx.get(metrics).text)
    # The tasks that run on make it the busier one, so it hands new ones to its sibling.
    await assert_rules_hold(f"http://{first['listen']}", tokens)
    page = await httpx.AsyncClient().get(metrics)
    assert re.search(r"(?m)^broker_forwarded_total\S* [1-9]", page.text)
    status = [KYNOMESH, "status", "--daemon", daemon]
    until("the denials", lambda: b"the rules do not allow" in subprocess.check_output(status))


async def test_the_activator_refuses_without_waking_the_agent_and_admits_as_written(ruled_set):
    up, tokens = ruled_set
    runner = up(scale={"min": 0, "max": 1, "idleSeconds": 1})
    url = json.loads(runner.line_with('"entry":true'))["url"]
    runner.line_with("has drained and gone")
    await assert_rules_hold(url, tokens, ["guests"])
    assert "a-2" not in runner.log.read_text()
    await assert_rules_hold(url, tokens)


@pytest.fixture
def polled_agent(start, start_agent, start_broker):
    """A broker that takes tokens of two seconds, and a command that prints a new one."""
    issuer = start_issuer(start, "--token-max-age=2")
    agent = start_agent("one_dialect_1_0.py", "JSONRPC", "no-streaming")
    broker = start_broker(agent, f"--jwt-issuer={issuer}", "--jwt-audience=team")
    return broker, shlex.join([sys.executable, str(HERE / "credentials.py"), issuer, "ann"])


async def test_call_and_mcp_follow_a_task_that_outlasts_its_token(start, polled_agent):
    broker, command = polled_agent
    flags = [broker.url, f"--token-command={command}"]
    call = [KYNOMESH, "call", *flags, "work 12"]
    calling = asyncio.create_task(asyncio.to_thread(subprocess.check_output, call, timeout=90))
    async with connect_host(start, "stdio", *flags, env=dict(os.environ)) as host:
        result, _, _ = await result_of_long_task(host, 12)
    assert (result.content[0].text, result.is_error) == ("work 12", False)
    assert await calling == b"work 12\n"
    assert re.search(r'reason="UNAUTHENTICATED"} [1-9]', broker.metrics())


async def test_with_each_hosts_own_key_one_user_cannot_take_anothers_task(
    start, start_agent, start_broker, tmp_path
):
    (tmp_path / "keys").mkdir()
    for name in "ann", "bob":
        (tmp_path / "keys" / name).write_text(f"key-of-{name}")
    agent = start_agent("one_dialect_1_0.py", "JSONRPC")
    broker = start_broker(agent, f"--api-keys-dir={tmp_path / 'keys'}")
    flags = ["--listen=127.0.0.1:0", "--pass-credentials", "--wait-seconds=1"]
    url = start(KYNOMESH, "mcp", broker.url, *flags).listening()["url"]

    async def call(headers, tool, **arguments):
        http = httpx2.AsyncClient(headers=headers, timeout=60)
        async with Client(streamable_http_client(url, http_client=http)) as host:
            return await host.call_tool(tool, arguments)

    ann, bob = [{"authorization": f"Bearer key-of-{name}"} for name in ("ann", "bob")]
    handle = (await call(ann, "mirror_agent", message="work")).structured_content["handle"]
    for stranger, words in [(bob, "not found"), ({}, "401")]:
        for tool in "wait_for_task", "cancel_task":
            result = await call(stranger, tool, handle=handle)
            assert result.is_error and words in result.content[0].text
            assert "step" not in result.model_dump_json()
    assert (await call(ann, "cancel_task", handle=handle)).structured_content["state"] == "canceled"
