"""A set under `up`, and `kynomesh tasks` as its operator."""

import json
import os
import subprocess

import httpx
from harness import KYNOMESH, PATIENCE_SECONDS


class OperatedSet:
    def __init__(self, start, directory, spec):
        self.directory = directory
        manifest = {"apiVersion": "kynomesh.kyno.sh/v1alpha1", "kind": "AgentSet", "spec": spec}
        (directory / "set.json").write_text(json.dumps(manifest | {"metadata": {"name": "s"}}))
        self.runner = start(KYNOMESH, "up", directory / "set.json", "--port=0", "--daemon-port=0")
        self.daemon = json.loads(self.runner.line_with("every agent is ready"))["daemon"]
        self.url = json.loads(self.runner.line_with('"entry":true'))["url"]
        self.link = json.loads(self.runner.line_with("tasks are at"))["message"].split()[-1]

    def tasks(self, *args):
        command = [KYNOMESH, "tasks", *args, "--json", "--local"]
        env = os.environ | {"TMPDIR": str(self.directory)}
        return json.loads(subprocess.check_output(command, env=env))

    def all_tasks(self, *args):
        return self.tasks("list", "--limit=10000", *args)

    def begin(self, text):
        """Returns the id of a task that runs on."""
        message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": text}]}
        params = {"message": message, "configuration": {"returnImmediately": True}}
        return self.jsonrpc("SendMessage", params)["task"]["id"]

    def jsonrpc(self, method, params):
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"a2a-version": "1.0"}
        answer = httpx.post(self.url, json=call, headers=headers, timeout=PATIENCE_SECONDS)
        return answer.json()["result"]

    def overview(self):
        return httpx.get(f"{self.daemon}/api/v1/agentdeploys").json()
