"""Rollouts under `kynomesh up --watch`. `make scenarios` runs these, and they print their figures."""

import asyncio
import collections
import contextlib
import json
import os
import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from calls import collect, send
from harness import BINDINGS, KYNOMESH, Process, calling, until
from recorded_set import RecordedSet
from tasks_1_0 import connect

WORK = "--work-time=500ms"
BAD_VERSIONS = {
    "failed tasks": [WORK, "--failure-percentage=100"],
    "5xx": [WORK, "--fault=server-error"],
    "an error in a stream": [WORK, "--fault=stream-error"],
    "unknown method": [WORK, "--fault=unknown-method"],
    "a hang": [WORK, "--fault=hang"],
    "five times slower": ["--work-time=2500ms"],
}
CANARY = {"canary": {"steps": [{"percent": 5, "seconds": 120}, {"percent": 50}]}}
LOAD_SECONDS, ROLLBACK_SECONDS = 120, 60


class QuietProcess(Process):
    """The logs of a dozen sets would bury the figures. They stay in the test's directory."""

    def __exit__(self, *_):
        self.kill()
        self.wait()


class SampleSet:
    """The sample agent with default settings but for `fields`. Its first version is named `old`."""

    def __init__(self, stack, directory, replicas, *args, kynomesh=KYNOMESH, **fields):
        self.file, self.replicas = directory / f"{uuid.uuid4()}.json", replicas
        self.fields = {"scale": {"min": replicas, "max": replicas}} | fields
        self.edit("old", *args)
        flags = ["--watch", "--port=0", "--daemon-port=0", "--log-level=info"]
        self.runner = stack.enter_context(
            QuietProcess([kynomesh, "up", self.file, *flags], directory)
        )
        self.http = stack.enter_context(httpx.Client(headers={"A2A-Version": "1.0"}, timeout=60))
        self.daemon = json.loads(self.runner.line_with("every agent is ready"))["daemon"]
        self.url = json.loads(self.runner.line_with('"agent":"a","url"'))["url"].rstrip("/")
        self.runner.line_with("[daemon]", '"listening"')
        until("the replicas", lambda: time.sleep(0.2) or len(self.ready("1")) == replicas)

    def edit(self, name, *args):
        container = {"command": ["kynomesh", "sample-agent", f"--name={name}", *args]}
        agents = [{"name": "a", "container": container} | self.fields]
        spec = {"pattern": "Supervisor", "entry": "a", "agents": agents}
        kind = {"apiVersion": "kynomesh.kyno.sh/v1alpha1", "kind": "AgentSet"}
        self.file.write_text(json.dumps(kind | {"metadata": {"name": "s"}, "spec": spec}))

    def summary(self):
        agents = self.http.get(f"{self.daemon}/api/v1/agentdeploys").json()["agentdeploys"]
        return agents[0] if agents else {"replicas": []}

    def ready(self, version):
        return ready_in(self.summary(), version)

    def phase(self):
        return phase_in(self.summary())

    def send(self, text, **ids):
        """On a connection of its own, so that it comes to any broker. Returns the task."""
        message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": text}]} | ids
        url, close = f"{self.url}/a2a/rest/message:send", {"Connection": "close"}
        reply = self.http.post(url, json={"message": message}, headers=close)
        return reply.raise_for_status().json()["task"]


def ready_in(summary, version):
    replicas = summary["replicas"]
    return {it["name"] for it in replicas if (it["version"], it["state"]) == (version, "ready")}


def phase_in(summary):
    return (summary.get("rollout") or {}).get("phase")


def version_of(task):
    return task["artifacts"][0]["name"]


@pytest.fixture
def stack():
    with contextlib.ExitStack() as running:
        yield running


def watch_rollback(summary):
    """From the edit on. Returns the seconds to the rollback, its reason, and who left meanwhile."""
    began, good = time.monotonic(), ready_in(summary(), "1")
    seconds, reason, left = float("inf"), "it is not rolled back", set()
    while time.monotonic() - began < LOAD_SECONDS:
        now = summary()
        left |= good - ready_in(now, "1")
        if phase_in(now) == "RolledBack" and seconds > LOAD_SECONDS:
            seconds, reason = time.monotonic() - began, now["rollout"]["reason"]
        time.sleep(0.5)
    return seconds, reason, left


def is_contained(case, rollback, tally, most_failed):
    seconds, reason, left = rollback
    share = tally["failed"] / tally["calls"]
    is_good = seconds < ROLLBACK_SECONDS and share < most_failed and not left
    print(
        f"{'ok  ' if is_good else 'FAIL'} {case}: rolled back after {seconds:.1f} s;"
        f" {tally['failed']} of {tally['calls']} calls failed ({share:.2%});"
        f" {len(left)} good replicas went; {reason}"
    )
    return is_good


@pytest.mark.parametrize("connections", ["kept", "new"])
@pytest.mark.parametrize("strategy", ["default", "canary"])
def test_each_bad_version_is_rolled_back(stack, tmp_path, strategy, connections):
    fields, most_failed = ({"updateStrategy": CANARY}, 0.01) if strategy == "canary" else ({}, 0.05)
    cases = [(replicas, bad) for replicas in (1, 8) for bad in BAD_VERSIONS]
    sets = [SampleSet(stack, tmp_path, replicas, WORK, **fields) for replicas, _ in cases]

    def roll_out(the_set, case):
        styles = "streams" if case[1] == "an error in a stream" else "both"
        with calling("callers", the_set.url.removeprefix("http://"), connections, styles) as tally:
            until("the load", lambda: time.sleep(0.2) or the_set.summary()["inflight"] > 1)
            the_set.edit("new", *BAD_VERSIONS[case[1]])
            return watch_rollback(the_set.summary), tally

    with ThreadPoolExecutor(len(cases)) as pool:
        results = list(pool.map(roll_out, sets, cases))
    names = [f"{strategy}, {connections}, {replicas} replicas, {bad}" for replicas, bad in cases]
    verdicts = [is_contained(n, *it, most_failed) for n, it in zip(names, results, strict=True)]
    assert all(verdicts), f"the logs are in {tmp_path}"


@pytest.mark.anyio
async def test_a_stock_agent_that_fails_its_tasks_is_rolled_back(stack, tmp_path):
    def start(*command):
        return stack.enter_context(QuietProcess(command, tmp_path))

    the_set = RecordedSet(start, tmp_path, scale={"min": 1, "max": 1}, conversations={})
    the_set.until_replicas(1)
    tally, over = collections.Counter(), asyncio.Event()

    async def keep_calling(number):
        binding, style = [*BINDINGS][number % 3], ["blocking", "streamed"][number % 2]
        client = await connect(the_set.url, binding, style)
        while not over.is_set():
            events = await collect(send(client, "sleep 0.5"))
            tally.update(calls=1, failed=int("TASK_STATE_COMPLETED" not in str(events[-1])))
        await client.close()

    async with asyncio.TaskGroup() as callers:
        for number in range(10):
            callers.create_task(keep_calling(number))
        await asyncio.sleep(2)
        failing = {"env": [{"name": "FAIL_IF_EXISTS", "value": "/"}]}
        the_set.edit(container=the_set.agent["container"] | failing)
        rollback = await asyncio.to_thread(
            watch_rollback, lambda: the_set.overview()["agentdeploys"][0]
        )
        over.set()
    assert is_contained("a2a-sdk", rollback, tally, 0.05)


def test_a_step_of_five_percent_gets_its_share_and_keeps_its_conversations(stack, tmp_path):
    strategy = {"canary": {"steps": [{"percent": 5, "seconds": 3600}]}}
    the_set = SampleSet(stack, tmp_path, 2, updateStrategy=strategy)
    the_set.edit("new")
    until("the step", lambda: the_set.phase() == "Observing")
    # The step reaches the brokers with their next plans.
    time.sleep(2)

    def converse(number):
        """Every other caller chooses its context. Returns the versions that have answered."""
        first = the_set.send("hello", **({"contextId": str(uuid.uuid4())} if number % 2 else {}))
        asked = the_set.send("ask", contextId=first["contextId"])
        return version_of(first), version_of(the_set.send("again", taskId=asked["id"]))

    with ThreadPoolExecutor(10) as callers:
        versions = collections.Counter(callers.map(converse, range(2000)))
    new, moved = versions["new", "new"], versions["new", "old"] + versions["old", "new"]
    print(f"{new} of 2,000 conversations went to the new version, and {moved} changed version")
    assert 80 <= new <= 120 and not moved and the_set.phase() == "Observing"


@pytest.mark.parametrize("replicas", [1, 4])
def test_an_idle_agent_rolls_out_as_fast_as_with_no_trial(tmp_path, replicas):
    def median_seconds(kynomesh):
        with contextlib.ExitStack() as stack:
            the_set, times = SampleSet(stack, tmp_path, replicas, kynomesh=kynomesh), []

            def gone():
                return the_set.runner.log.read_text().count("has drained and gone")

            for edit in range(1, 6):
                began = time.monotonic()
                the_set.edit(f"edit-{edit}")
                until("the old replicas to go", lambda all=edit * replicas: gone() == all)
                times.append(time.monotonic() - began)
            return statistics.median(times)

    before, now = map(median_seconds, [os.environ["KYNOMESH_RELEASED"], KYNOMESH])
    print(f"{replicas} idle replicas were replaced in {now:.1f} s, and before in {before:.1f} s")
    # The daemon looks at its agents once a second.
    assert now < before + 1.5


@pytest.mark.parametrize("earlier_calls", [0, 3, 20])
def test_an_edit_is_live_soon_after_the_new_replicas_start(stack, tmp_path, earlier_calls):
    """As its author works: some calls by hand, an edit, and then a call to see it."""
    the_set = SampleSet(stack, tmp_path, 1)
    for _ in range(earlier_calls):
        the_set.send("hello")
    time.sleep(15)
    the_set.edit("new")
    the_set.runner.line_with("[a-2]")
    began = time.monotonic()
    until("its answer", lambda: version_of(the_set.send("hello")) == "new" or time.sleep(0.5))
    seconds = time.monotonic() - began
    later = [time.sleep(0.5) or version_of(the_set.send("hello")) for _ in range(6)]
    print(
        f"after {earlier_calls} calls: first answer {seconds:.1f} s after its start, then {later}"
    )
    assert seconds < 3 and set(later[-3:]) == {"new"}
