"""Stock clients call agents that each speak one dialect. It is run with the client of each SDK."""

import contextlib
import importlib
import json
import os
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
from harness import KYNOMESH, Broker, Process

pytestmark = pytest.mark.anyio
AGENT_DIALECTS = ["0.3", "JSONRPC", "HTTP+JSON", "GRPC"]
client = importlib.import_module("results_0_3" if version("a2a-sdk") < "1" else "results_1_0")


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    """For each dialect, the agent's own URL and a broker that translates for it."""
    directory, scripts = tmp_path_factory.mktemp("agents"), Path(__file__).parent / "agents"
    with contextlib.ExitStack() as running:

        def start(*command):
            return running.enter_context(Process(command, directory))

        def start_agent(dialect):
            if dialect == "0.3":
                return start(os.environ["PYTHON_0_3"], scripts / "one_dialect_0_3.py")
            return start(os.environ["PYTHON_1_0"], scripts / "one_dialect_1_0.py", dialect)

        started = {dialect: start_agent(dialect) for dialect in AGENT_DIALECTS}
        yield {
            dialect: (f"http://{agent.listening()['http']}", Broker(start, agent, "--translate"))
            for dialect, agent in started.items()
        }


def comparable(value):
    """Numbers each id in the order in which it appears, and leaves only the fact of each time.

    `append` and `lastChunk` are dropped where they are false, which means the same as absent.
    """
    text, ids = json.dumps(value, sort_keys=True, ensure_ascii=False), {}
    text = re.sub(
        r"[0-9a-f]{8}-[0-9a-f-]{27}", lambda it: f"id-{ids.setdefault(it[0], len(ids))}", text
    )
    text = re.sub(r"20\d\d-\d\d-\d\dT[\d:.]+(Z|\+00:00)", "a time", text)
    return json.loads(re.sub(r'"(append|lastChunk)": false, ', "", text))


@pytest.mark.parametrize("agent", AGENT_DIALECTS)
@pytest.mark.parametrize("dialect", client.DIALECTS)
async def test_every_operation_gives_what_a_native_call_does(agents, dialect, agent, tmp_path):
    native = comparable(await client.results(agents[dialect][0], dialect, tmp_path / "end"))
    broker, binding = agents[agent][1], "JSONRPC" if dialect == "0.3" else dialect
    before = broker.counted("broker_requests_total").get(binding, 0)
    # An agent would call a webhook in its own version.
    takes_webhooks = (dialect == "0.3") == (agent == "0.3")
    seen = await client.results(broker.url, dialect, tmp_path / "end", takes_webhooks)
    for name, brokered in comparable(seen).items():
        assert brokered == native[name], name
    assert "AP8QgA==" in json.dumps(native["send"]) and "urn:test:colour" in json.dumps(
        native["send"]
    )
    assert broker.counted("broker_requests_total")[binding] == before + (
        23 if takes_webhooks else 19
    )


@pytest.mark.parametrize("agent", ["0.3", "HTTP+JSON"])
def test_grpcurl_calls_an_agent_that_has_no_grpc(agents, agent):
    def grpcurl(*words, data=()):
        command = [os.environ["GRPCURL"], "-plaintext", *data, agents[agent][1].address, *words]
        return subprocess.run(command, check=False, capture_output=True, text=True, timeout=60)

    assert grpcurl("list").stdout.split() == ["lf.a2a.v1.A2AService"]
    message = {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}}
    reply = grpcurl("lf.a2a.v1.A2AService/SendMessage", data=["-d", json.dumps(message)])
    assert json.loads(reply.stdout)["task"]["artifacts"][0]["parts"] == [{"text": "hello"}]
    error = grpcurl("lf.a2a.v1.A2AService/GetTask", data=["-d", '{"id": "unknown"}']).stderr
    assert "NotFound" in error and "TASK_NOT_FOUND" in error


@pytest.mark.parametrize("binding", ["HTTP+JSON", "GRPC"])
def test_an_agent_with_only_rest_or_grpc_of_0_3_is_offered_in_1_0(start, binding):
    script = Path(__file__).parent / "agents/one_dialect_0_3.py"
    broker = Broker(start, start(os.environ["PYTHON_0_3"], script, binding), "--translate")

    def run(*words, text=None):
        command = [KYNOMESH, *words]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    for own in "jsonrpc", "rest", "grpc":
        call = ["call", broker.url, f"--binding={own}"]
        assert run(*call, "chunks").stdout == "abc\n"
        assert run(*call, "ask", text="blue\n").stdout == "Which colour?\nblue\n"
        assert run(*call, "fail").returncode == 3
    unknown = run("tasks", "show", broker.url, "unknown", "--binding=jsonrpc")
    assert "not found" in unknown.stderr.lower()
