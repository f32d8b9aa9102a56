"""The examples, and what `init` makes of them, under `kynomesh up`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from calls import collect, send
from harness import KYNOMESH, until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("example", "expected", "first", "last"),
    [
        ("a2a-sdk", "HELLO", "shouter", "shouter"),
        ("javascript", "HELLO", "shouter", "shouter"),
        ("kynomesh-sdk", "hello > first > second", "first", "second"),
    ],
)
async def test_a_call_crosses_the_set_and_the_daemon_hears_of_it(
    up, example, expected, first, last
):
    entry, daemon = up(example, first)
    client = await create_client(entry, ClientConfig())

    def is_counted():
        answer = httpx.get(f"{daemon}/api/v1/agentdeploys/{last}/metrics").json()
        return answer["metrics"]["byTransport"]["jsonrpc"]["processingRates"]["1m"] > 0

    # A broker's first report is only a baseline.
    reporting = f'daemon_pods_observed{{agentdeploy="{last}"}} 1'
    until("a report", lambda: reporting in httpx.get(f"{daemon}/metrics").text)
    [event] = await collect(send(client, "hello"))
    assert event.message.parts[0].text == expected
    until("the call to be counted", is_counted)


def test_the_webhook_of_the_push_example_hears_the_answer_and_the_end(up):
    entry, _ = up("push", "worker")
    command = [sys.executable, "examples/push/caller.py", entry]
    *_, artifact, end = map(json.loads, subprocess.check_output(command, timeout=60).splitlines())
    assert (artifact["parts"], end["state"]) == ([{"text": "HELLO"}], "TASK_STATE_COMPLETED")


@pytest.mark.parametrize("language", ["python", "javascript"])
def test_what_init_writes_answers_and_is_never_written_over(language, start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("node_modules").symlink_to(Path(__file__).parent / "javascript/node_modules")
    Path(".gitignore").write_text("mine")
    init = [KYNOMESH, "init", f"--language={language}"]
    subprocess.run(init, check=True)
    assert Path(".gitignore").read_text().startswith("mine\n.env\n")
    assert Path(".env").stat().st_mode & 0o777 == 0o600
    checked = subprocess.run([KYNOMESH, "validate", "set.yaml"], capture_output=True, check=True)
    assert b"warning" not in (checked.stdout + checked.stderr).lower()

    runner = start(KYNOMESH, "up", "set.yaml", "--env-file=.env", "--port=0", "--daemon-port=0")
    runner.line_with("every agent is ready")
    url = json.loads(runner.line_with('"entry":true'))["url"]
    assert subprocess.check_output([KYNOMESH, "call", url, "hello"]) == b"HELLO\n"

    Path(".env").write_text("A=mine")
    Path("set.yaml").unlink()
    again = subprocess.run(init, capture_output=True, text=True, check=False)
    assert again.returncode == 1 and ".env" in again.stderr
    assert Path(".env").read_text() == "A=mine" and not Path("set.yaml").exists()
