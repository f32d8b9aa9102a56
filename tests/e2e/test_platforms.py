"""What other software on a cluster needs of a set: load balancers, Flux, and token issuers."""

import json

import httpx
import pytest
from cluster import SEND, agent_set, sample, until

from tasks import Tasks

CLUSTER_ISSUER = "https://kubernetes.default.svc.cluster.local"


def overall(ns):
    """What kstatus makes of the set."""
    found = ns.get("as/s")
    true = {it["type"] for it in found["status"].get("conditions", []) if it["status"] == "True"}
    is_current = found["status"]["observedGeneration"] == found["metadata"]["generation"]
    return is_current and true & {"Ready", "Reconciling", "Stalled"}


def test_a_sleeper_is_an_endpoint_for_load_balancers_and_takes_the_clusters_own_tokens(ns):
    callers = {"jwt": [{"issuer": CLUSTER_ISSUER, "audiences": ["team"]}]}
    agent = sample("a", scale={"min": 0, "max": 1, "idleSeconds": 2})
    manifest = agent_set(agent, security={"callers": callers}, journal={"enabled": False})
    created = ns.kubectl("create", "-ojson", "-f-", stdin=json.dumps(manifest))
    assert json.loads(created)["status"] == {"observedGeneration": 0}
    until("the work to show", lambda: overall(ns) == {"Reconciling"})
    ns.kubectl("wait", "--for=condition=Ready", "as/s", "--timeout=3m")

    def slices():
        found = ns.get("endpointslices", "-l", "app.kubernetes.io/component=activator")
        return len(found["items"]) == 2 and found["items"]

    for it in until("the slices", slices):
        service = it["metadata"]["labels"]["kubernetes.io/service-name"]
        [endpoint] = it["endpoints"]
        pod = ns.get(f"pod/{endpoint['targetRef']['name']}")
        assert it["metadata"]["name"].startswith(service)
        assert endpoint["addresses"] == [pod["status"]["podIP"]]
        assert endpoint["nodeName"] == pod["spec"]["nodeName"]

    # One that it owns under another name, as after an upgrade, would lead to an activator long gone.
    metadata = {key: it["metadata"][key] for key in ("labels", "ownerReferences")}
    ns.kubectl("create", "-f-", stdin=json.dumps(it | {"metadata": metadata | {"name": "s-a.old"}}))
    until("that slice to go", slices)

    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": SEND}
    with ns.forwarded("deploy/s-activator", 8500) as address:
        card = httpx.get(f"http://{address}/.well-known/agent-card.json").json()
        path = httpx.URL(card["supportedInterfaces"][0]["url"]).path
        for audience, status in [("another", 401), ("team", 200)]:
            token = ns.kubectl("create", "token", "default", f"--audience={audience}").strip()
            headers = {"authorization": f"Bearer {token}", "a2a-version": "1.0"}
            answer = httpx.post(f"http://{address}{path}", json=call, headers=headers, timeout=90)
            assert answer.status_code == status, answer.text
    assert "result" in answer.json()

    ns.patch("as/s", {"spec": {"agents": [sample("a", container={"args": ["no-such-command"]})]}})
    until("the fault to show", lambda: overall(ns) == {"Stalled"})


@pytest.mark.long
def test_a_pod_that_is_killed_in_its_hold_loses_no_task_unrecorded(ns):
    """cluster-autoscaler evicts with a grace period of its own, which is shorter than the hold."""
    tasks = Tasks(ns)
    ns.run(tasks.agent(conversations={}))
    ns.kubectl("wait", "--for=condition=JournalReady", "as/s", "--timeout=3m")
    tasks.finish(4, ["blocking", "streamed"])
    open_tasks = tasks.send(["wait", "ask"], ["non-blocking", "blocking"])
    old = ns.pods("s-a")
    ns.evict(min(old), deleteOptions={"gracePeriodSeconds": 15})
    ns.replaced("s-a", old)
    ns.settle()
    ns.reach("s-a")
    tasks.assert_all_read_as_answered()

    def states():
        return {it.get("status", {}).get("state") for it in tasks.get(open_tasks).values()}

    until("their ends", lambda: states() == {"TASK_STATE_FAILED"})
