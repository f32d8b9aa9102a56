"""Long scenarios of nodes and their network, which `make scenarios` runs. Each prints what it has measured.

They need the tests' own cluster, from whose first node they call pods and Services.
"""

import collections
import contextlib
import itertools
import socket
import subprocess
import time
import uuid
from pathlib import Path

import httpx
import pytest
from cluster import KUBECTL, run, sample, stock, until

CLUSTER = Path(__file__).with_name("cluster.sh")
FIRST, SECOND = "e2e-node", "e2e-node-2"
HOSTNAME = "kubernetes.io/hostname"
ON_SECOND = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [SECOND]}]}
PREFERENCE = [{"weight": 100, "preference": ON_SECOND}]
PREFERS_SECOND = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": PREFERENCE}}
CAP = 8


@pytest.fixture
def second_node():
    run(CLUSTER, "join")
    yield
    run(CLUSTER, "leave")


class Caller:
    """Each call has a new connection, and none is tried again."""

    def __init__(self, host):
        self.url = f"http://{host}:8490/rest"
        self.http = httpx.Client(headers={"A2A-Version": "1.0", "Connection": "close"}, timeout=30)

    def send(self, text, **ids):
        """The task, or None if the cap has refused the call. Only "wait" leaves its task running."""
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
        body = {"message": message | ids, "configuration": {"returnImmediately": text == "wait"}}
        reply = self.http.post(f"{self.url}/message:send", json=body)
        assert reply.status_code in (200, 429), reply.text
        return reply.json().get("task")

    def admitted(self, text, **ids):
        return until("a slot", lambda: self.send(text, **ids))

    def get(self, task):
        return self.http.get(f"{self.url}/tasks/{task['id']}").raise_for_status().json()

    def cancel(self, task):
        self.http.post(f"{self.url}/tasks/{task['id']}:cancel", json={}).raise_for_status()

    def continue_all(self, asked):
        for task in asked:
            task = self.admitted("answer", taskId=task["id"], contextId=task["contextId"])
            said = [it["parts"][0]["text"] for it in task["history"] if it["role"] == "ROLE_USER"]
            assert (state(task), said) == ("COMPLETED", ["ask", "answer"])


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


def pods_on(ns, node, deployment="s-a"):
    selectors = [f"--field-selector=spec.nodeName={node}", f"-lapp.kubernetes.io/name={deployment}"]
    return ns.get("pods", *selectors).get("items", [])


@pytest.mark.parametrize(
    "rules", [{}, {"perCaller": {"maxInFlight": CAP}}], ids=["shares", "leader"]
)
def test_a_node_that_is_cut_off_for_good_gives_back_its_slots_and_its_tasks_end(
    second_node, ns, rules
):
    spread = {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app.kubernetes.io/name": "s-a"}}
    agent = stock(
        affinity=PREFERS_SECOND,
        topologySpreadConstraints=[spread],
        rateLimit={"maxInFlight": CAP, "countTasks": True} | rules,
        conversations={"holdSeconds": 30},
        terminationGracePeriodSeconds=10,
    )
    ns.run(agent, templates={"daemon": {"nodeSelector": {HOSTNAME: FIRST}}})
    ns.kubectl("wait", "--for=condition=JournalReady", "as/s", "--timeout=3m")
    [far_pod] = pods_on(ns, SECOND)
    far = Caller(far_pod["status"]["podIP"])
    doomed = [far.admitted(text) for text in ["ask"] * 10 + ["wait"] * (CAP - 2)]

    ns.kubectl("scale", "ad/s-a", "--replicas=2")
    until("two replicas", lambda: ns.status("ad/s-a")["readyReplicas"] == 2)
    [near_pod] = pods_on(ns, FIRST)
    # Until Kubernetes gives the node up, the Service sends half of all connections there.
    near = Caller(near_pod["status"]["podIP"])
    asked = [near.admitted("ask") for _ in range(20)]
    assert {state(near.get(task)) for task in doomed} == {"INPUT_REQUIRED", "WORKING"}
    if rules:
        assert ns.metric(far_pod["metadata"]["name"], "broker_max_inflight_requests") == CAP

    began = time.monotonic()
    run(CLUSTER, "cut")
    assert {state(near.get(task)) for task in asked} == {"INPUT_REQUIRED"}
    near.continue_all(asked[:10])
    print(f"ten conversations had gone on after {time.monotonic() - began:.1f} s")
    running = [near.admitted("wait") for _ in range(CAP)]
    recovery = time.monotonic() - began
    print(f"the whole cap was in use after {recovery:.1f} s")
    assert not near.send("wait")
    for task in running:
        near.cancel(task)

    def ends(caller):
        tasks = [caller.get(task) for task in doomed]
        return [(state(it), it.get("metadata", {}).get("kynomesh.kyno.sh/reason")) for it in tasks]

    lost = [("FAILED", "REPLICA_LOST")] * len(doomed)
    until("each task's end", lambda: ends(near) == lost)
    print(f"{len(doomed)} tasks had their end after {time.monotonic() - began:.1f} s")
    service = Caller(f"s-a.{ns.name}")
    until("Kubernetes to give the node up", lambda: ns.status("ad/s-a")["readyReplicas"] == 1)
    until("the ends through the Service", lambda: ends(service) == lost)
    service.continue_all(asked[10:])
    assert recovery < 15


@pytest.mark.parametrize("replicas", [1, 3])
def test_with_default_settings_every_first_chat_goes_on_after_a_node_drain(
    second_node, ns, replicas
):
    container = stock()["container"]
    del container["readinessProbe"]
    agent = {"name": "a", "container": container, "scale": {"min": replicas}}
    on_second = {"affinity": PREFERS_SECOND}
    ns.run(agent, templates={"agent": on_second, "daemon": on_second})
    assert len(pods_on(ns, SECOND)) == replicas and pods_on(ns, SECOND, "s-daemon")
    caller = Caller(f"s-a.{ns.name}")
    until("the Service", lambda: caller.http.get(f"{caller.url}/tasks"))
    # Every other caller chooses the context's id itself.
    ids = itertools.cycle([dict, lambda: {"contextId": str(uuid.uuid4())}])
    chats = [caller.send(f"remember {number}", **next(ids)()) for number in range(100)]
    assert {state(task) for task in chats} == {"COMPLETED"}

    with subprocess.Popen([*KUBECTL, "drain", SECOND, "--delete-emptydir-data"]) as drain:
        try:
            until("the replacements", lambda: len(pods_on(ns, FIRST)) == replicas)
            until("them to be ready", lambda: ns.status("ad/s-a")["readyReplicas"] == replicas)
            # Longer than a pod that only drains would stay.
            time.sleep(30)
            answers = [caller.send("recall", contextId=task["contextId"]) for task in chats]
        finally:
            drain.kill()
    recalled = [task["artifacts"][0]["parts"][0]["text"] for task in answers]
    tally = collections.Counter(text == str(number) for number, text in enumerate(recalled))
    print(f"{tally[True]} of {len(chats)} chats went on with their history")
    assert tally == {True: len(chats)}


def test_a_call_that_came_before_its_service_spoils_no_later_one_from_the_same_port(ns):
    address = "10.96.0.200"  # in the range that Kubernetes gives out last

    def connects(port):
        with socket.socket() as client, contextlib.suppress(OSError):
            client.settimeout(5)
            client.bind(("", port))
            client.connect((address, 8490))
            return True
        return False

    ns.run(sample("a"))
    assert not connects(20000)
    ns.kubectl("expose", "deploy/s-a", "--name=late", "--port=8490", f"--cluster-ip={address}")
    until("the Service", lambda: connects(0))
    assert connects(20000)
