"""A long scenario under `kynomesh up`, which `make scenarios` runs. It prints its measurements."""

import json
import subprocess
import sys
import time
from pathlib import Path

import httpx
from harness import until

CONVERSATIONS = 100
CONVERSE = Path(__file__).parents[1] / "e2e/programs/converse.py"
# At 80% of the first guess of the knee, so many running tasks need at least four replicas.
LOAD = 24


def test_the_autoscalers_own_scale_down_loses_no_conversation(start_set):
    runner = start_set("a2a_1.py", conversations={"holdIdle": "Never"})
    daemon = json.loads(runner.line_with("every agent is ready"))["daemon"]
    url = json.loads(runner.line_with('"agent":"a","url"'))["url"].rstrip("/")
    runner.line_with("[daemon]")
    http = httpx.Client(headers={"A2A-Version": "1.0", "Connection": "close"}, timeout=60)

    def replicas():
        agents = http.get(f"{daemon}/api/v1/agentdeploys").json()["agentdeploys"]
        return agents[0]["replicas"] if agents else []

    def states():
        return sorted(replica["state"] for replica in replicas())

    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "wait"}]}
    endless = {"message": message, "configuration": {"returnImmediately": True}}
    running = [http.post(f"{url}/rest/message:send", json=endless).json() for _ in range(LOAD)]
    until("four replicas", lambda: states() == ["ready"] * 4)
    for sent in running:
        http.post(f"{url}/rest/tasks/{sent['task']['id']}:cancel", json={}).raise_for_status()

    command = [sys.executable, CONVERSE, f"{url}/rpc", str(CONVERSATIONS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        assert caller.stdout.readline() == b"started\n"
        until("the counts", lambda: sum(it["conversations"] for it in replicas()) == CONVERSATIONS)
        assert all(it["conversations"] for it in replicas())
        one_stays = ["cordoned", "cordoned", "cordoned", "ready"]
        until("the scale-down", lambda: states() == one_stays, seconds=240)
        # Longer than a replica that only drains would stay.
        time.sleep(20)
        assert states() == one_stays
        tally = json.loads(caller.communicate(timeout=60)[0])
    ended = time.monotonic()
    assert tally == {"TASK_STATE_COMPLETED after ask and answer": CONVERSATIONS}
    until("three to go", lambda: runner.log.read_text().count("has drained and gone") == 3)
    print(f"replicas gone {time.monotonic() - ended:.1f} s after the last conversation")
    assert time.monotonic() - ended < 15
