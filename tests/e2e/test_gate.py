"""The start-up gate, on a node with three GPUs of a made-up kind."""

import json

import pytest
from cluster import agent_set, install, kubectl, sample, until
from controller import SYSTEM, configure, leader, leaders_metric, restart

GPU = "example.com/gpu"
QUEUE = "kueue.x-k8s.io/queue-name"


@pytest.fixture(scope="module", autouse=True)
def gpus():
    node = kubectl("get", "nodes", "-o", "name").split()[0]

    def offer(count):
        status = {"capacity": {GPU: count}, "allocatable": {GPU: count}}
        patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]
        kubectl("patch", node, *patch)

    offer("3")
    yield
    offer(None)
    install()
    restart()


def queued(name, *agents, **labels):
    manifest = agent_set(*agents, name=name)
    manifest["metadata"]["labels"] = {QUEUE: "q"} | labels
    return manifest


def on_gpus(name, count):
    return sample(name, container={"resources": {"limits": {GPU: str(count)}}})


def reason(ns, name):
    conditions = ns.status(f"as/{name}").get("conditions", [])
    return next((it["reason"] for it in conditions if it["type"] == "Admitted"), None)


def pods(ns, name):
    found = ns.get("pods", "-l", f"kynomesh.kyno.sh/agentset-name={name}").get("items", [])
    return {pod["metadata"]["name"] for pod in found}


@pytest.mark.long
def test_two_sets_that_hold_each_other_up_take_turns_and_one_that_ran_is_left_alone(ns):
    # Each needs all three. The small agents get theirs first, and then neither large one fits.
    for large in 9, 2:
        for name in "ab":
            ns.apply(queued(name, on_gpus("small", 1), on_gpus("large", large)))
        for name in "ab":
            until("a GPU", lambda name=name: ns.status(f"ad/{name}-small").get("readyReplicas"))
    for name in "ab":
        until("no room", lambda name=name: GPU in ns.status(f"as/{name}").get("message", ""))
    ns.apply(queued("old", sample("x")))
    ns.settle("as/old")
    until("the gate's look", lambda: ns.status("as/old").get("admission", {}).get("firstReadyAt"))
    first = ns.pods("old-x")
    ns.apply(queued("old", sample("x"), on_gpus("y", 9)))
    ns.replaced("old-x", first)
    kept = ns.pods("old-x")
    assert [ns.status(f"ad/{name}-large")["readyReplicas"] for name in "ab"] == [0, 0]
    assert reason(ns, "a") is None

    configure(
        waitForPodsReady={"enable": True, "timeout": "40s"},
        metrics={"enableClusterQueueResources": True},
        queueVisibility={"updateIntervalSeconds": 1},
    )
    ns.settle("as/a")
    until("b's turn to end", lambda: reason(ns, "b") == "PodsReadyTimeout")
    until("b's position", lambda: ns.status("as/b")["admission"].get("position"))
    until("its reconciler to follow the gate", lambda: ns.status("as/b")["phase"] == "Pending")
    header, row = ns.kubectl("get", "as/b").splitlines()
    assert row[header.index("POSITION")] == "1" and "Pending" in row
    series = f'controller_queue_resource_requests{{queue="q",resource="{GPU}",state="waiting"}}'
    until("its requests", lambda: leaders_metric(series) == 3)
    until("b's pods to go", lambda: not pods(ns, "b"))
    assert ns.get("ad/b-large")["spec"]["replicas"] == 1

    ns.kubectl("delete", "as/a")
    ns.settle("as/b")
    assert ns.pods("old-x") == kept and reason(ns, "old") == "Started"


def test_a_bad_image_lets_the_next_in_under_a_new_leader_and_selectors_choose(ns):
    def selector(label):
        return {"matchExpressions": [{"key": label, "operator": "DoesNotExist"}]}

    configure(
        waitForPodsReady={"enable": True, "timeout": "30s"},
        manageJobsWithoutQueueName=True,
        integrations={
            "podOptions": {"namespaceSelector": selector("free"), "podSelector": selector("urgent")}
        },
    )
    ns.apply(queued("bad", sample("a", container={"image": "localhost:1/absent:1"})))
    until("its turn", lambda: reason(ns, "bad") == "Starting")
    ns.apply(queued("next", sample("a")))
    ns.apply(agent_set(sample("a"), name="unlabelled"))
    ns.apply(queued("urgent", sample("a"), urgent="yes"))
    until("a position", lambda: ns.status("as/next").get("admission", {}).get("position") == 1)
    # The gate may give `next` its position before it has seen the set that was made last.
    assert until("the gate to see it", lambda: reason(ns, "urgent")) in ("NotGated", "Started")
    assert not pods(ns, "next")

    SYSTEM.kubectl("delete", "pod", leader(), "--wait=false")
    ns.settle("as/next")
    assert ns.status("as/bad")["admission"]["timeouts"] == 1
    until(
        "the event", lambda: ns.get("events", "--field-selector=reason=PodsReadyTimeout")["items"]
    )
    assert reason(ns, "unlabelled") == "NoQueue" and not pods(ns, "unlabelled")
    kubectl("label", "namespace", ns.name, "free=yes")
    ns.settle("as/unlabelled")
