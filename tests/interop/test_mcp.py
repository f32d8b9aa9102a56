"""The official MCP client uses stock agents through `kynomesh mcp`."""

import contextlib
import json
import os
from pathlib import Path

import anyio
import httpx
import pytest
from harness import KYNOMESH, free_port
from mcp.types import ToolListChangedNotification
from mcp_host import TRANSPORTS, connect, result_of_long_task, url_of

from mcp import MCPError

pytestmark = pytest.mark.anyio


@pytest.fixture
def agent(start_agent):
    return start_agent("one_dialect_1_0.py", "HTTP+JSON")


async def tell(host, message, handle=None, tool="mirror_agent", **more):
    result = await host.call_tool(tool, {"message": message, "handle": handle} | more)
    return result, result.structured_content


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_host_lists_the_tools_converses_and_waits(start, agent, transport, mode):
    async with connect(start, transport, url_of(agent), "--wait-seconds=1", mode=mode) as host:
        tools = (await host.list_tools()).tools
        assert [tool.name for tool in tools] == ["mirror_agent", "wait_for_task", "cancel_task"]
        assert all(it in tools[0].description for it in ["Mirrors a message.", "Paints a wall."])

        async def settle(said):
            while said["state"] == "running":
                said = (
                    await host.call_tool("wait_for_task", {"handle": said["handle"]})
                ).structured_content
            return said

        asked = await settle((await tell(host, "ask"))[1])
        assert (asked["state"], asked["text"]) == ("input-required", "Which colour?")
        answered = await settle((await tell(host, "blue", asked["handle"]))[1])
        assert (answered["state"], answered["text"]) == ("completed", "blue")
        # The task has ended, and its context goes on.
        assert asked["handle"].startswith(answered["handle"] + "/")
        assert (await settle((await tell(host, "more", answered["handle"]))[1]))[
            "handle"
        ] == answered["handle"]

        result, calls, progress = await result_of_long_task(host, 2)
        assert (result.content[0].text, result.is_error) == ("work 2", False)
        assert calls > 1 and {"step 0", "step 7"} <= set(progress)

        # This one names no task before it answers.
        _, slow = await tell(host, "reply 2")
        assert slow["state"] == "running" and (await settle(slow))["text"] == "a message"


async def test_parts_become_content_and_a_failure_a_tool_error_with_any_agent(start, start_agent):
    old = start(os.environ["PYTHON_0_3"], Path(__file__).parent / "agents/one_dialect_0_3.py")
    grpc = start_agent("one_dialect_1_0.py", "GRPC")
    polled = start_agent("one_dialect_1_0.py", "JSONRPC", "no-streaming")
    away = f"http://127.0.0.1:{free_port()}"
    files = [
        {"name": "a.png", "base64": "AP8QgA=="},
        {"name": "b.txt", "base64": "aGk="},
        {"name": "c d.bin", "base64": "AAE="},
        {"name": "e.pdf", "url": "https://files.test/e.pdf"},
    ]
    async with connect(start, "stdio", *map(url_of, [old, grpc, polled]), away) as host:
        names = [tool.name for tool in (await host.list_tools()).tools][:-2]
        assert names == ["mirror_agent", "mirror_agent_2", "mirror_agent_3"]
        for tool in names:
            result, said = await tell(host, "hello", tool=tool, data={"k": 1}, files=files)
            text, data, image, plain, blob, link, _note = result.content
            # The SDK for 1.0 keeps data in a protobuf Struct, and so answers with 1.0.
            assert (text.text, [json.loads(data.text)]) == ("hello", said["data"])
            assert said["data"] == [{"k": 1}]
            assert (image.type, image.data, image.mime_type) == ("image", "AP8QgA==", "image/png")
            assert (plain.resource.text, blob.resource.blob) == ("hi", "AAE=")
            assert (link.type, str(link.uri)) == ("resource_link", "https://files.test/e.pdf")
            assert (await tell(host, "chunks", tool=tool))[1]["text"] == "abc"
            failed, _ = await tell(host, "fail", tool=tool)
            assert (failed.is_error, failed.content[0].text) == (True, "Out of paint")
            _, asked = await tell(host, "ask", tool=tool)
            assert (await tell(host, "red", asked["handle"], tool))[1]["text"] == "red"
        for arguments, words in [
            ({"message": ""}, "nothing to send"),
            ({"text": "hello"}, "unknown field `text`"),
            ({"message": "a", "handle": "x"}, "no handle"),
            ({"message": "a", "handle": asked["handle"]}, "of another agent"),
            ({"message": "a", "files": [{"base64": "*"}]}, "files[0]"),
        ]:
            refusal = await host.call_tool("mirror_agent", arguments)
            assert refusal.is_error and words in refusal.content[0].text
        with pytest.raises(MCPError, match="no tool"):
            await host.call_tool("absent", {})


async def test_a_handle_outlasts_the_bridge_and_a_task_is_cancelled_by_it_or_by_its_call(
    start, start_agent, agent
):
    def states():
        listed = httpx.get(f"{url_of(agent)}/a2a/tasks", headers={"A2A-Version": "1.0"}).json()
        return [task["status"]["state"].removeprefix("TASK_STATE_") for task in listed["tasks"]]

    async def until_states(*wanted):
        with anyio.fail_after(60):
            while sorted(states()) != list(wanted):
                await anyio.sleep(0.05)

    async with connect(start, "stdio", url_of(agent), "--wait-seconds=1") as host:
        _, running = await tell(host, "work")
        await until_states("WORKING")
        running = (
            await host.call_tool("wait_for_task", {"handle": running["handle"]})
        ).structured_content
    # Another agent of the same name now comes first, and so takes the name.
    with start_agent("one_dialect_1_0.py", "JSONRPC") as namesake:
        async with connect(start, "stdio", url_of(namesake), url_of(agent)) as host:
            assert (await tell(host, "hello", running["handle"]))[0].is_error
    async with connect(start, "stdio", url_of(agent)) as host:
        ended = await host.call_tool("cancel_task", {"handle": running["handle"]})
        assert (ended.is_error, ended.structured_content["state"]) == (False, "canceled")

        has_begun = anyio.Event()

        async def note(*_):
            has_begun.set()

        async with anyio.create_task_group() as calls:
            calls.start_soon(
                lambda: host.call_tool("mirror_agent", {"message": "work"}, progress_callback=note)
            )
            await has_begun.wait()
            calls.cancel_scope.cancel()
        await until_states("CANCELED", "CANCELED")


async def test_it_sends_its_key_and_answers_no_other_site(start, agent, start_broker, tmp_path):
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys/alice").write_text("alices-key")
    broker = start_broker(agent, f"--api-keys-dir={tmp_path / 'keys'}")
    async with connect(start, "stdio", broker.url) as host:
        refused, _ = await tell(host, "hello")
        assert refused.is_error and "--api-key" in refused.content[0].text
    async with connect(start, "http", broker.url, env={"KYNOMESH_API_KEY": "alices-key"}) as host:
        assert (await tell(host, "hello"))[1]["text"] == "hello"

    flags = ["--listen=127.0.0.1:0", "--allow-origin=https://chat.test"]
    url = start(KYNOMESH, "mcp", broker.url, *flags).listening()["url"]
    client = {"name": "test", "version": "1"}
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}

    def status(**headers):
        call = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
        headers |= {"accept": "application/json, text/event-stream"}
        return httpx.post(url, json=call, headers=headers).status_code

    assert (
        status()
        == status(origin="http://localhost:6274")
        == status(origin="https://chat.test")
        == 200
    )
    for origin in (
        "https://evil.test",
        "https://chat.test:444",
        "http://localhost.evil.test",
        "null",
    ):
        assert status(origin=origin) == 403
    assert status(host="evil.test") == 403
    for origin, allowed in ("https://chat.test", "https://chat.test"), ("https://evil.test", None):
        asking = {"origin": origin, "access-control-request-method": "POST"}
        preflight = await httpx.AsyncClient().options(url, headers=asking)
        assert preflight.headers.get("access-control-allow-origin") == allowed


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_host_hears_of_an_agent_that_starts_after_its_first_list(
    start, agent, transport, mode, caplog
):
    address, has_changed = f"127.0.0.1:{free_port()}", anyio.Event()

    async def on_message(message):
        if isinstance(message, ToolListChangedNotification):
            has_changed.set()

    options = {"mode": mode, "message_handler": on_message}
    async with contextlib.AsyncExitStack() as open_:
        host = await open_.enter_async_context(connect(start, transport, address, **options))
        assert len((await host.list_tools()).tools) == 2
        if mode == "auto":
            changes = await open_.enter_async_context(host.listen(tools_list_changed=True))
        flags = [f"--agent={url_of(agent)}", f"--listen={address}", "--admin-listen=127.0.0.1:0"]
        start(KYNOMESH, "broker", *flags)
        with anyio.fail_after(30):
            await (anext(aiter(changes)) if mode == "auto" else has_changed.wait())
        assert (await host.list_tools()).tools[0].name == "mirror_agent"
    assert "termination failed" not in caplog.text
