"""Four replicas of the sample agent under `kynomesh up`, and what was done to their processes."""

import collections
import dataclasses
import json
import math
import os
import re
import signal
import time
from pathlib import Path

import httpx
from harness import KYNOMESH, until

CAP = 200


@dataclasses.dataclass
class Fault:
    process: str
    is_kill: bool
    began: float
    ended: float = math.inf

    def overlaps(self, began, ended):
        return self.began <= ended and began <= self.ended


class Set:
    def __init__(self, start, directory, agent_flags, up_flags=(), **fields):
        """`fields` go in the set's spec."""
        container = {"command": ["kynomesh", "sample-agent", *agent_flags]}
        agent = {"name": "a", "container": container, "scale": {"min": 4, "max": 4}}
        agent["rateLimit"] = {"maxInFlight": CAP}
        spec = {"pattern": "Supervisor", "entry": "a", "agents": [agent]} | fields
        manifest = {"apiVersion": "kynomesh.kyno.sh/v1alpha1", "kind": "AgentSet", "spec": spec}
        (directory / "set.json").write_text(json.dumps(manifest | {"metadata": {"name": "s"}}))
        flags = ["--port=0", "--daemon-port=0", "--log-level=debug", *up_flags]
        self.runner = start(KYNOMESH, "up", directory / "set.json", *flags)
        self.daemon = json.loads(self.runner.line_with("every agent is ready"))["daemon"]
        self.log, self.pids, self.runs = self.runner.log.open(), {}, collections.defaultdict(list)
        self.client, self.unread = httpx.Client(), ""
        self.restarted = collections.defaultdict(float)
        until("four replicas", lambda: len(self.replicas()) == 4)
        self.brokers = {name: self.addresses_of(name) for name in self.replicas()}
        until("the set", self.is_whole)

    def replicas(self):
        return sorted(name.split()[0] for name in self.read_log() if name.endswith(" broker"))

    def addresses_of(self, replica):
        line = self.runner.line_with(f"[{replica} broker]", '"listening"')
        return json.loads(line.split("] ", 1)[1])

    def read_log(self):
        *lines, self.unread = (self.unread + self.log.read()).split("\n")
        for line in lines:
            if work := re.match(r'\[(a-[\w-]+)\] .*"working","id":"(\d+)"', line):
                self.runs[work[2]].append(work[1])
            elif '"message":"started"' in line:
                self.pids[json.loads(line)["process"]] = json.loads(line)["pid"]
        return self.pids

    def metric(self, replica, series):
        page = self.client.get(f"http://{self.brokers[replica]['admin']}/metrics").text
        return sum(float(line.split()[-1]) for line in page.splitlines() if line.startswith(series))

    def overview(self):
        return self.client.get(f"{self.daemon}/api/v1/agentdeploys").json()

    def is_whole(self):
        time.sleep(0.1)
        try:
            return [it["reportingReplicas"] for it in self.overview()["agentdeploys"]] == [
                4
            ] and all(
                self.client.get(f"http://{broker['admin']}/readyz").is_success
                and self.metric(name, "broker_ready_siblings") == 3
                and self.metric(name, "broker_max_inflight_requests") > CAP / 12
                for name, broker in self.brokers.items()
            )
        except httpx.TransportError:
            return False

    def kill(self, process):
        """Returns a function that waits for its restart."""
        pid = self.pids[process]
        os.kill(pid, signal.SIGKILL)
        return lambda: until(f"a new {process}", lambda: self.read_log()[process] != pid)

    def usage(self, process):
        """Its RSS in MiB, and its descriptors."""
        proc = Path(f"/proc/{self.read_log()[process]}")
        rss = int(re.search(r"VmRSS:\s+(\d+)", (proc / "status").read_text())[1])
        return round(rss / 1024, 1), len(os.listdir(proc / "fd"))
