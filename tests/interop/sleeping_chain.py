"""The first answer from a chain of sleeping agents. `make scenarios` runs this."""

import json
import subprocess
import time

from harness import KYNOMESH, until

START_SECONDS = 5


def first_answer(start, directory, names):
    """Returns its seconds."""
    script = f"sleep {START_SECONDS}; exec {KYNOMESH} sample-agent"
    settings = {
        "container": {"command": ["sh", "-c", script]},
        "scale": {"min": 0, "max": 1, "idleSeconds": 8},
        "conversations": {"holdIdle": "Never"},
    }
    agents = [settings | {"name": name} for name in names]
    pattern = "Sequential" if len(names) > 1 else "Supervisor"
    spec = {"pattern": pattern, "entry": names[0], "agents": agents}
    manifest = {"apiVersion": "kynomesh.kyno.sh/v1alpha1", "kind": "AgentSet", "spec": spec}
    file = directory / f"{names}.json"
    file.write_text(json.dumps(manifest | {"metadata": {"name": names}}))
    runner = start(KYNOMESH, "up", file, "--port=0", "--daemon-port=0")
    url = json.loads(runner.line_with('"entry":true'))["url"]
    until("all to sleep", lambda: runner.log.read_text().count("drained and gone") == len(names))
    began = time.monotonic()
    answer = subprocess.check_output([KYNOMESH, "call", url, "hello"], text=True, timeout=90)
    assert "hello" in answer
    return time.monotonic() - began


def test_a_chain_of_three_sleepers_answers_about_as_soon_as_one(start, tmp_path):
    one, three = [first_answer(start, tmp_path, names) for names in ("a", "abc")]
    print(f"one: {one:.1f} s; three: {three:.1f} s; ratio: {three / one:.2f}")
    # One after another they would take three starts.
    assert three < 2 * START_SECONDS
