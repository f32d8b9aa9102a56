"""Long scenarios, which `make scenarios` runs. Each prints what it has measured."""

import json
import os
import time

import pytest
from cluster import DEPLOY, install, run, sample, stock, until

CONVERSATIONS = 100


def leaving(ns):
    pods = ns.get("pods", "-l", "app.kubernetes.io/name=s-a")["items"]
    return {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" in pod["metadata"]}


def scale_down(ns):
    ns.kubectl("scale", "ad/s-a", "--replicas=1")
    return 3


def rollout(ns):
    ns.run(stock("2"))
    return 4


def eviction(ns):
    ns.evict(min(ns.pods("s-a")))
    return 1


@pytest.mark.parametrize("change", [scale_down, rollout, eviction])
def test_every_waiting_conversation_is_continued_and_then_its_pod_goes(ns, change):
    ns.run(stock("1"))
    ns.kubectl("scale", "ad/s-a", "--replicas=4")
    until("four replicas", lambda: ns.status("ad/s-a")["readyReplicas"] == 4)
    with ns.conversations("http://s-a:8490/rpc", CONVERSATIONS):
        live = [ns.metric(pod, "broker_live_conversations") for pod in ns.pods("s-a")]
        assert sum(live) == CONVERSATIONS and all(live), live
        count = change(ns)
        until("pods to be told to go", lambda: len(leaving(ns)) == count)
        old = leaving(ns)
        # Longer than a pod that only drains would stay.
        time.sleep(20)
        assert leaving(ns) == old
        began = time.monotonic()
    ended = time.monotonic()
    ns.replaced("s-a", old)
    print(f"continued in {ended - began:.1f} s; pods gone {time.monotonic() - ended:.1f} s later")
    assert time.monotonic() - ended < 15


def test_deleting_a_set_does_not_wait_out_the_hold(ns):
    ns.run(sample("a", scale={"min": 2, "max": 2}))
    with ns.calling("converse", "http://s-a:8490/a2a/jsonrpc", 10):
        began = time.monotonic()
        ns.kubectl("delete", "as/s")
        until("the pods to go", lambda: not ns.pods("s-a"))
        print(f"pods gone {time.monotonic() - began:.1f} s after the set")


def test_one_shot_calls_do_not_hold_up_a_scale_down(ns):
    ns.run(stock("1"))
    ns.kubectl("scale", "ad/s-a", "--replicas=4")
    until("four replicas", lambda: ns.status("ad/s-a")["readyReplicas"] == 4)
    with ns.no_call_fails("s-a", 2, ["stock_on_a_new_connection"]):
        for pod in ns.pods("s-a"):
            until("its calls", lambda pod=pod: ns.metric(pod, "broker_requests_total") > 10)
        began = time.monotonic()
        scale_down(ns)
        until("three pods to go", lambda: len(ns.pods("s-a")) == 1)
        seconds = time.monotonic() - began
    print(f"pods gone {seconds:.1f} s after the scale-down")
    # A single live conversation would keep its pod for a minute at least.
    assert seconds < 60


def test_an_upgrade_under_load_fails_no_call_passes_no_cap_and_loses_no_conversation(ns):
    released = run("git", "-C", DEPLOY, "show", f"{os.environ['RELEASE']}:deploy/install.yaml")
    install("-f", "-", stdin=released.replace("kynomesh:dev", "kynomesh:released"))
    three = {"min": 3, "max": 3}
    busy = sample("b", "--work-time=700ms", scale=three)
    capped = sample("c", "--work-time=2s", scale=three, rateLimit={"maxInFlight": 4})
    # The first is the entry, so that the others call nobody.
    ns.run(sample("entry"), stock(), busy, capped, security={"topology": "Audit"})
    old = {name: ns.pods(name) for name in ["s-a", "s-b", "s-c", "s-daemon"]}
    assert "kynomesh:released" in json.dumps(ns.get(f"pod/{min(old['s-c'])}"))
    with ns.no_call_fails("s-b"), ns.calling("overlap", "s-c", 8, 2) as overload:
        with ns.conversations("http://s-a:8490/rpc", CONVERSATIONS):
            install()
            until("the old replica to retire", lambda: leaving(ns) == old["s-a"])
            pod = min(ns.pods("s-a") - old["s-a"])
            ns.kubectl("wait", "--for=condition=Ready", f"pod/{pod}", "--timeout=3m")
        for name, pods in old.items():
            ns.replaced(name, pods)
    print(overload)
    assert set(overload["statuses"]) == {"200", "429"} and overload["peak"] == 4
