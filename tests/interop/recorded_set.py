"""A stock agent under `up`, with no `journal` field, and what it has itself said of each task.

The agent and the client are of the SDK that runs the test.
"""

import asyncio
import collections
import contextlib
import importlib
import itertools
import json
import os
import re
import signal
import sys
import time
from importlib.metadata import version
from pathlib import Path

import httpx
from harness import BINDINGS, KYNOMESH, PATIENCE_SECONDS, until

sdk = importlib.import_module("tasks_0_3" if version("a2a-sdk") < "1" else "tasks_1_0")
KINDS = list(itertools.product(BINDINGS, ["blocking", "streamed", "non-blocking"]))
# Longer than an ended task that nobody has fetched keeps its replica.
CHANGE_SECONDS = 180

Answered = collections.namedtuple("Answered", ["kind", "replica", "by_binding"])


@contextlib.asynccontextmanager
async def clients(url):
    """One for each binding."""
    connected = {binding: await sdk.connect(url, binding) for binding in BINDINGS}
    try:
        yield connected
    finally:
        for client in connected.values():
            await client.close()


class RecordedSet:
    def __init__(self, start, directory, **fields):
        command = [sys.executable, str(Path(__file__).parent / "agents" / sdk.AGENT)]
        container = {"command": command, "ports": [{"name": "a2a", "containerPort": 80}]}
        self.file, self.agent = directory / "set.json", {"name": "a", "container": container}
        self.agent["conversations"] = {"holdIdle": "Never"}
        self.edit(**fields)
        flags = ["--watch", "--port=0", "--daemon-port=0", "--log-level=debug"]
        self.runner = start(KYNOMESH, "up", self.file, *flags)
        self.daemon = json.loads(self.runner.line_with("every agent is ready"))["daemon"]
        self.url = json.loads(self.runner.line_with('"agent":"a","url"'))["url"]
        self.answered = {}

    def edit(self, **fields):
        self.agent |= fields
        spec = {"pattern": "Supervisor", "entry": "a", "agents": [self.agent]}
        manifest = {"apiVersion": "kynomesh.kyno.sh/v1alpha1", "kind": "AgentSet", "spec": spec}
        self.file.write_text(json.dumps(manifest | {"metadata": {"name": "s"}}))

    def logged(self, pattern):
        return re.findall(pattern, self.runner.log.read_text())

    def overview(self):
        return httpx.get(f"{self.daemon}/api/v1/agentdeploys").json()

    def agent_urls(self):
        """Those of the replicas that have not gone, past their brokers."""
        gone = self.logged(r'has drained and gone","replica":"([^"]+)"')
        started = self.logged(r'\[(a-\d+)\] {"message": "listening", "http": "([^"]+)"')
        return {name: f"http://{address}" for name, address in started if name not in gone}

    def until_replicas(self, count, version="1"):
        def has_them():
            time.sleep(0.2)
            replicas = [it for agent in self.overview()["agentdeploys"] for it in agent["replicas"]]
            found = [(it["state"], it["version"]) for it in replicas]
            return found == [("ready", version)] * count and len(self.agent_urls()) == count

        until(f"{count} replicas of version {version}", has_them, CHANGE_SECONDS)

    def roll_out(self):
        self.edit(container=self.agent["container"] | {"env": [{"name": "NEW", "value": "1"}]})

    def put_to_sleep(self):
        self.edit(scale={"min": 0, "max": 1, "idleSeconds": 1})
        self.until_replicas(0)

    def kill_journal(self):
        os.kill(int(self.logged(r'"process":"journal","pid":(\d+)')[-1]), signal.SIGKILL)

    def restart_journal(self):
        def addresses():
            return self.logged(r'\[journal\] .*"listening"')

        before = len(addresses())
        self.kill_journal()
        until("a new journal", lambda: len(addresses()) > before)

    async def run_tasks(self, each):
        """Runs so many tasks of each kind, and notes the agent's own answer for each."""
        async with contextlib.AsyncExitStack() as stack:
            agents = {
                name: await stack.enter_async_context(clients(url))
                for name, url in self.agent_urls().items()
            }

            async def run(kind):
                client = await sdk.connect(self.url, *kind)
                stack.push_async_callback(client.close)
                for number in range(each):
                    id_ = await sdk.start_task(client, f'{kind} ünïcode "{number}"\n')
                    self.answered[id_] = Answered(kind, *await own_answer(agents, id_))

            await asyncio.gather(*map(run, KINDS))

    async def assert_all_kept(self):
        """Reads each task on each binding. Returns how many have outlived their replica."""
        async with clients(self.url) as readers:

            async def read_all(binding):
                for id_, (kind, replica, by_binding) in self.answered.items():
                    read, own = await sdk.get_task(readers[binding], id_), by_binding[binding]
                    if read not in (own, sdk.as_told_on(kind[0], own)):
                        wrong[kind, binding].append(f"{replica} had {own}\nbut it reads {read}")

            wrong = collections.defaultdict(list)
            await asyncio.gather(*map(read_all, BINDINGS))
        assert not wrong, "\n".join(
            f"{len(found)} of {kind}, read on {binding}, such as:\n{found[0]}"
            for (kind, binding), found in wrong.items()
        )
        running = self.agent_urls()
        return sum(it.replica not in running for it in self.answered.values())

    async def assert_all_kept_in_sleep(self):
        started = self.logged('"message":"started"')
        assert await self.assert_all_kept() == len(self.answered)
        assert self.logged('"message":"started"') == started and not self.logged("holding calls")
        until("the journal's figures", lambda: self.overview()["journal"]["state"] == "Healthy")
        journal = self.overview()["journal"]
        assert (journal["agents"][0]["tasks"], journal["warnings"]) == (len(self.answered), [])


async def own_answer(agents, id_):
    """No broker sees these reads, so they teach the journal nothing."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for name, readers in agents.items():
            task = await sdk.get_task(readers["JSONRPC"], id_)
            if task and sdk.is_completed(task):
                return name, {it: await sdk.get_task(readers[it], id_) for it in BINDINGS}
        await asyncio.sleep(0.01)
    raise AssertionError(f"no agent has completed {id_}")
