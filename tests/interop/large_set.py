"""Rollouts of 30 replicas while callers begin contexts of their own. `make scenarios` runs it."""

import collections
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
from harness import KYNOMESH

REPLICAS = 30
ROLLOUTS = 2
SENDS_A_SECOND = 20
LONGEST_ROLLOUT_SECONDS = 300


def manifest(version):
    container = {
        "command": [str(KYNOMESH), "sample-agent"],
        "env": [{"name": "VERSION", "value": str(version)}],
    }
    agent = {
        "name": "a",
        "container": container,
        "scale": {"min": REPLICAS, "max": REPLICAS},
        "conversations": {"holdIdle": "Never"},
    }
    spec = {"pattern": "Supervisor", "entry": "a", "agents": [agent]}
    kind = {"apiVersion": "kynomesh.kyno.sh/v1alpha1", "kind": "AgentSet"}
    return json.dumps(kind | {"metadata": {"name": "s"}, "spec": spec})


def test_no_new_context_is_refused_through_rollouts(start, tmp_path):
    file = tmp_path / "set.json"
    file.write_text(manifest(0))
    runner = start(KYNOMESH, "up", file, "--watch", "--port=0", "--daemon-port=0")
    url = json.loads(runner.line_with('"agent":"a","url"'))["url"].rstrip("/")
    runner.line_with("every agent is ready")
    headers = {"A2A-Version": "1.0", "Connection": "close"}
    http = httpx.Client(headers=headers, timeout=60, limits=httpx.Limits(max_connections=None))

    def send():
        message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}
        body = {"message": message | {"contextId": str(uuid.uuid4())}}
        reply = http.post(f"{url}/a2a/rest/message:send", json=body)
        return "served" if reply.is_success else reply.text, reply.elapsed.total_seconds()

    sends = []
    with ThreadPoolExecutor(500) as callers:
        for version in range(1, ROLLOUTS + 1):
            file.write_text(manifest(version))
            began = time.monotonic()
            while runner.log.read_text().count("has drained and gone") < version * REPLICAS:
                assert time.monotonic() - began < LONGEST_ROLLOUT_SECONDS
                for _ in range(SENDS_A_SECOND):
                    sends.append(callers.submit(send))
                    time.sleep(1 / SENDS_A_SECOND)
    results, seconds = zip(*(it.result() for it in sends), strict=True)
    median, longest = sorted(seconds)[len(seconds) // 2], max(seconds)
    print(f"{len(sends)} sends; the median took {median:.3f} s, and the longest {longest:.1f} s")
    assert collections.Counter(results) == {"served": len(sends)}
