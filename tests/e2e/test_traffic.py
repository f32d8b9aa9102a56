"""Calls, while pods come and go."""

import time

import httpx
import pytest
from cluster import NO_TRIAL, SEND, kubectl, sample, until, wait_for_controller

MANUAL = {"scale": {"disabled": True}}


def worker(version, **fields):
    env = {"env": [{"name": "VERSION", "value": version}]}
    return sample("a", "--work-time=700ms", container=env, **MANUAL, **fields)


def test_no_call_fails_through_rollouts_a_scale_down_and_restarts(ns):
    ns.run(worker("1"))
    with ns.no_call_fails("s-ingress"):
        old = ns.pods("s-a")
        ns.run(worker("2", updateStrategy={"halt": {"observeSeconds": 2, "minCalls": 3}}))
        ns.replaced("s-a", old)

        ns.kubectl("scale", "ad/s-a", "--replicas=4")
        ns.settle("ad/s-a")
        old, ready = ns.pods("s-a"), []
        pace = {"rollingUpdate": {"maxUnavailable": "49%", "maxSurge": 0}} | NO_TRIAL
        with ns.watching("deploy/s-a", "{.status.availableReplicas}", ready):
            ns.run(worker("3", updateStrategy=pace))
            ns.replaced("s-a", old)
        assert min(map(int, ready)) == 3, ready
        status = ns.status("ad/s-a")
        counts = [
            "replicas",
            "desiredReplicas",
            "readyReplicas",
            "updatedReplicas",
            "updatedReadyReplicas",
        ]
        assert [status[count] for count in counts] == [4] * 5
        assert status["currentHash"] == status["updateHash"]

        ns.kubectl("scale", "ad/s-a", "--replicas=1")
        until("one pod", lambda: len(ns.pods("s-a")) == 1)
        assert ns.status("ad/s-a")["lastScaledAt"] > status["lastScaledAt"]

        kept = ns.pods("s-a")
        ns.kubectl("delete", "pod", *ns.pods("s-daemon"))
        kubectl("-n", "kynomesh-system", "rollout", "restart", "deploy/kynomesh-controller")
        wait_for_controller()
        ns.run(worker("3", updateStrategy=pace) | {"scale": {"disabled": True, "max": 9}})
        assert ns.pods("s-a") == kept


@pytest.mark.long
def test_a_deleted_pod_ends_a_long_stream_with_its_sidecars_help(ns):
    ports = ["--port=7000", "--grpc-port=7001"]
    sidecar = {
        "name": "helper",
        "image": "kynomesh:dev",
        "args": ["sample-agent", "--name=helper", *ports],
    }
    # After its own 20 s, each task calls the sidecar, and fails if that has gone.
    helper = [{"name": "helper", "url": "http://127.0.0.1:7000"}]
    ns.run(
        sample("a", "--work-time=20s", sidecars=[sidecar], scale={"min": 2, "max": 2}),
        externalAgents=helper,
    )
    with ns.no_call_fails("s-a"):
        streams = 'broker_inflight_requests{transport="grpc"}'
        busy, *_ = until(
            "a stream", lambda: [pod for pod in ns.pods("s-a") if ns.metric(pod, streams)]
        )
        ns.kubectl("delete", "pod", busy)


@pytest.mark.long
def test_load_raises_replicas_and_quiet_lowers_them_and_the_knee_is_kept(ns):
    ns.run(sample("a", "--work-time=500ms", "--capacity=3", scale={"max": 3}))

    def autoscaler():
        return ns.status("ad/s-a").get("autoscaler", {})

    with ns.no_call_fails("s-a", callers=15):
        until("a rise", lambda: ns.status("ad/s-a")["readyReplicas"] == 3)
        until("the knee", lambda: autoscaler()["confidencePercentage"])
    with ns.no_call_fails("s-a", callers=1):
        ns.kubectl("delete", "pod", *ns.pods("s-daemon"))
        until("a fall", lambda: len(ns.pods("s-a")) < 3)
    assert "learned knee" in autoscaler()["reason"]


def test_the_cap_refuses_on_each_binding(ns):
    ns.run(sample("a", "--work-time=3s", rateLimit={"maxInFlight": 1}, scale={"min": 2}))
    pods = ns.pods("s-a")
    with ns.load("s-a", callers=10) as tally:
        until(
            "a call to end",
            lambda: sum(ns.metric(pod, "broker_request_duration_seconds_sum") for pod in pods) > 2,
        )
    assert {outcome.split(": ")[1] for outcome in tally} == {"ok", "429", "RESOURCE_EXHAUSTED"}


def test_a_rollout_loses_no_task_that_runs_on_after_its_request(ns):
    def slow(version):
        env = {"env": [{"name": "VERSION", "value": version}]}
        fields = {"scale": {"min": 2, "max": 2}, "updateStrategy": NO_TRIAL}
        return sample("a", "--work-time=20s", container=env, **fields)

    ns.run(slow("1"))
    old = ns.pods("s-a")
    with ns.no_call_fails("s-a", callers=4, kinds=["polled"]):
        until("tasks", lambda: sum(ns.metric(pod, "broker_background_tasks") for pod in old) == 4)
        ns.run(slow("2"))
        ns.replaced("s-a", old)


def test_one_grpc_connection_spreads_over_new_replicas_and_the_idlest_go(ns):
    ns.run(sample("a", "--work-time=1s", **MANUAL))
    with ns.no_call_fails("s-a", callers=48, kinds=["grpc_unary"]):
        ns.kubectl("scale", "ad/s-a", "--replicas=4")
        ns.settle("ad/s-a")
        pods = sorted(ns.pods("s-a"))

        def is_even():
            loads = [ns.metric(pod, 'broker_inflight_requests{transport="grpc"}') for pod in pods]
            return all(abs(load - 12) <= 0.2 * 12 for load in loads)

        began = time.monotonic()
        until("even load", is_even)
        print(f"even {time.monotonic() - began:.1f} s after all were ready")

    # Kubernetes itself would keep the oldest.
    newest = max(pods, key=lambda pod: ns.get(f"pod/{pod}")["metadata"]["creationTimestamp"])
    ask = {"message": SEND["message"] | {"parts": [{"text": "ask"}]}}
    with ns.forwarded(f"pod/{newest}") as host:
        httpx.post(f"http://{host}/a2a/rest/message:send", json=ask, headers={"A2A-Version": "1.0"})

    def costly():
        costs = ns.status("ad/s-a")["autoscaler"]["replicaCosts"]
        return [replica["name"] for replica in costs if replica["cost"] >= 100]

    until("the ranking", lambda: costly() == [newest])
    ns.kubectl("scale", "ad/s-a", "--replicas=1")
    until("one pod", lambda: len(ns.pods("s-a")) == 1)
    assert ns.pods("s-a") == {newest}


def test_the_only_replica_is_evicted_with_no_failed_call_and_no_lost_conversation(ns):
    ns.run(worker("1", rateLimit={"maxInFlight": 8}))
    [old] = ns.pods("s-a")
    with ns.no_call_fails("s-a"):
        with ns.conversations("http://s-a:8490/a2a/jsonrpc", 3):
            ns.evict(old)
            [new] = until("a replacement", lambda: ns.pods("s-a") - {old})
            ns.kubectl("wait", "--for=condition=Ready", f"pod/{new}", "--timeout=3m")
            until("calls at the new pod", lambda: ns.metric(new, "broker_requests_total") >= 50)
            assert ns.metric(old, "broker_live_conversations") == 3
        ns.replaced("s-a", {old})
