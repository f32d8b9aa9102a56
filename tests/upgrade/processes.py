"""Brokers and daemons of either release, and calls to them."""

import contextlib
import json
import os
import subprocess
import time
import urllib.request
import uuid

BINARIES = {"old": os.environ["KYNOMESH_RELEASED"], "new": os.environ["KYNOMESH"]}
TIMEOUT_SECONDS = 60
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def until(what, attempt):
    """Returns the first result of `attempt` that is true."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def running(release, command, directory, *flags):
    """Runs a command, and yields the record that it logs when it listens."""
    log = directory / f"{release}-{command}.log"
    with log.open("w") as output:
        arguments = [BINARIES[release], command, "--log-format=json", *flags]
        process = subprocess.Popen(arguments, stderr=output, env={"TMPDIR": str(directory)})

    def listening():
        assert process.poll() is None, f"the {release} {command} has ended: {log.read_text()}"
        whole_lines = log.read_text().split("\n")[:-1]
        return next((json.loads(line) for line in whole_lines if '"listening"' in line), None)

    try:
        yield until(f"the {release} {command} to listen", listening)
    finally:
        process.kill()
        process.wait()
        print(f"{log.name}:\n{log.read_text()}")


class Broker:
    def __init__(self, listening, agent):
        self.address, self.admin, self.agent = listening["listen"], listening["admin"], agent

    def metric(self, name):
        """The sum of the series that begin with `name`. There has to be one."""
        with WITHOUT_PROXY.open(f"http://{self.admin}/metrics", timeout=TIMEOUT_SECONDS) as page:
            lines = [line for line in page.read().decode().splitlines() if line.startswith(name)]
        assert lines, f"there is no series {name}"
        return sum(float(line.split()[-1]) for line in lines)

    def call(self, method, **params):
        """The result of a JSON-RPC call. Any status but 200 raises `urllib.error.HTTPError`."""
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        headers = {"content-type": "application/json", "a2a-version": "1.0"}
        request = urllib.request.Request(f"http://{self.address}/rpc", body.encode(), headers)
        with WITHOUT_PROXY.open(request, timeout=TIMEOUT_SECONDS) as reply:
            answer = json.load(reply)
        assert "result" in answer, answer
        return answer["result"]

    def send(self, text, **ids):
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
        return self.call("SendMessage", message=message | ids)["task"]
