"""The autoscaler's own scale-down ends no task, and by default no planned change ends a chat."""

import time

import pytest
from cluster import agent_set, stock, until

pytestmark = pytest.mark.long

CHATS = 100
HOLD, GRACE = 4, 10
PIN = "karpenter.sh/do-not-disrupt"


def pods(ns):
    return ns.get("pods", "-l", "app.kubernetes.io/name=s-a")["items"]


def pinned(ns):
    return {it["metadata"]["name"] for it in pods(ns) if PIN in it["metadata"]["annotations"]}


def run_all(ns, agent):
    """Returns when each replica knows that the others are ready."""
    ns.run(agent)
    count = agent["scale"]["min"]
    until("the count", lambda: ns.get("ad/s-a")["spec"]["replicas"] == count)
    for pod in ns.pods("s-a"):
        until("its siblings", lambda it=pod: ns.metric(it, "broker_ready_siblings") == count - 1)


def test_a_long_task_finishes_on_a_cordoned_pod_which_a_surge_takes_back(ns):
    def agent(least):
        scale = {"min": least, "max": 2, "replicaCapacity": 5}
        times = {"conversations": {"holdSeconds": HOLD}, "terminationGracePeriodSeconds": GRACE}
        return stock(scale=scale, **times)

    run_all(ns, agent(2))
    addresses = [pod["status"]["podIP"] for pod in pods(ns)]
    urls = [url for ip in addresses for url in (f"http://{ip}:8490", f"https://{ip}:8491/metrics")]
    seconds = 10 * (HOLD + GRACE)
    with ns.calling("outlast", seconds, "http://s-daemon:9432", *urls) as found:
        ends = time.monotonic() + seconds
        ns.apply(agent_set(agent(1)))
        time.sleep(seconds - 10)
        [cordoned] = pinned(ns)
        assert not [it for it in pods(ns) if "deletionTimestamp" in it["metadata"]]
        until("it to go", lambda: cordoned not in ns.pods("s-a"))
        gone_after = time.monotonic() - ends
    print(f"took work after {found['took_work_after']:.1f} s; gone after {gone_after:.1f} s")
    assert found["states"] == ["TASK_STATE_COMPLETED"] * 2
    assert len(ns.pods("s-a")) == 1 and not pinned(ns)
    assert found["took_work_after"] < 3 and gone_after < 15


@pytest.mark.parametrize("change", ["scale-down", "rollout"])
def test_first_chats_keep_their_history(ns, change):
    def agent(version, least):
        return stock(version, scale={"min": least, "max": 3}, conversations={})

    def leaving():
        return [it for it in pods(ns) if "deletionTimestamp" in it["metadata"]]

    run_all(ns, agent("1", 3))
    with ns.calling("chat", "http://s-a:8490/rpc", CHATS) as tally:
        if change == "rollout":
            ns.apply(agent_set(agent("2", 3)))
            until("the rollout", lambda: len(leaving()) == 3)
        else:
            ns.apply(agent_set(agent("1", 1)))
            until("two cordons", lambda: len(pinned(ns)) == 2)
        # Longer than a pod that only drains would stay.
        time.sleep(20)
    assert tally == {"with history": CHATS}
