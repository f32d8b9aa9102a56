"""Connects the official MCP client to `kynomesh mcp`."""

from harness import KYNOMESH

from mcp import Client, StdioServerParameters

TRANSPORTS = ["stdio", "http"]


def connect(start, transport, *args, env=None, **options):
    if transport == "stdio":
        command = StdioServerParameters(command=KYNOMESH, args=["mcp", *args], env=env)
        return Client(command, **options)
    bridge = start(KYNOMESH, "mcp", "--listen=127.0.0.1:0", *args, env=env)
    return Client(bridge.listening()["url"], **options)


def url_of(agent):
    return f"http://{agent.listening()['http']}"


async def result_of_long_task(host, seconds):
    """Returns the result, how many calls it took, and the messages of the progress notifications."""
    progress = []

    async def note(_number, _total, message):
        progress.append(message)

    tool, arguments = "mirror_agent", {"message": f"work {seconds}"}
    for calls in range(1, 100):
        # Hosts often give up on a call after a minute.
        options = {"progress_callback": note, "read_timeout_seconds": 60}
        result = await host.call_tool(tool, arguments, **options)
        if result.structured_content["state"] != "running":
            return result, calls, progress
        assert not result.is_error
        tool, arguments = "wait_for_task", {"handle": result.structured_content["handle"]}
    raise AssertionError("the task does not end")
