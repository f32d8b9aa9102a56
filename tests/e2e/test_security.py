"""Keys from a Secret, the pattern and NetworkPolicies. The node enforces no NetworkPolicy."""

import json

import httpx
import pytest
from cluster import PYTHON_IMAGE, SEND, sample, until

CALL = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": SEND}
# What an agent could do to skip a step: call the Service itself.
SKIP = "import httpx; print(httpx.post('http://s-c:8490/a2a/jsonrpc', json={}).status_code)"


def python(name, program, **container):
    fields = {"image": PYTHON_IMAGE, "command": ["python", f"/programs/{program}.py"], "args": []}
    return sample(name, container=fields | container, scale={"disabled": True})


def on_sdk(name, binding):
    return python(name, "relay", env=[{"name": "BINDING", "value": binding}])


def secret(key):
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "keys"},
        "stringData": {"alice": key},
    }


def configured(ns):
    return next(it for it in ns.status("as/s")["conditions"] if it["type"] == "Configured")[
        "message"
    ]


def labels_of(ns, deployment):
    return ns.get(f"pod/{min(ns.pods(deployment))}")["metadata"]["labels"]


def open_ports(ns, deployment, caller):
    """The ports of a Deployment's pods that the policies open to a pod with these labels."""

    def selects(it, labels):
        return it["podSelector"]["matchLabels"].items() <= labels.items()

    own, policies = labels_of(ns, deployment), ns.get("networkpolicies")["items"]
    (policy,) = [it["spec"] for it in policies if selects(it["spec"], own)]
    assert policy["policyTypes"] == ["Ingress"]
    rules = [it for it in policy["ingress"] if any(selects(peer, caller) for peer in it["from"])]
    return {port["port"] for rule in rules for port in rule["ports"]}


def test_a_sequence_of_stock_agents_works_under_enforce_and_no_step_can_be_skipped(ns):
    ns.apply(secret("first"))
    first = python("a", "forward", ports=[{"name": "a2a", "containerPort": 8000}])
    agents = [
        first | {"publicBaseURL": "https://team.test"},
        on_sdk("b", "JSONRPC"),
        on_sdk("c", "GRPC"),
    ]
    callers = {"apiKeys": {"secretName": "keys"}}
    security = {"topology": "Enforce", "isolateTasks": True, "callers": callers}
    ns.run(*agents, pattern="Sequential", security=security, driftReload={"enabled": True})
    pods = [min(ns.pods(f"s-{name}")) for name in "abc"]

    with ns.forwarded("svc/s-ingress") as address:

        def call(key):
            headers = {"a2a-version": "1.0", "x-api-key": key}
            return httpx.post(f"http://{address}/", json=CALL, headers=headers, timeout=60)

        answer = until("a call", lambda: call("first").json().get("result"))
        assert answer["message"]["parts"][0]["text"].split() == pods
        assert call("second").status_code == 401
        ns.apply(secret("second"))
        # Any change of a pod has the kubelet mount its Secrets anew, which otherwise takes a minute.
        ns.kubectl("annotate", f"pod/{pods[0]}", "rotated=yes")
        until("the new key", lambda: call("second").is_success)

    assert ns.kubectl("exec", pods[0], "-c", "agent", "--", "python", "-c", SKIP).strip() == "403"
    counted = 'broker_caller_requests_total{caller="agent:b",decision="allowed"}'
    assert ns.metric(pods[2], counted) >= 2

    # b has read c's card through a loopback port. Were that taken for a change, b would restart.
    until("c's card", lambda: ns.status("ad/s-c").get("card", {}).get("hash"))
    until("b's card", lambda: ns.status("ad/s-b").get("card", {}).get("hash"))
    assert not ns.status("ad/s-b")["card"]["reloadedFor"]
    assert [ns.pods(f"s-{name}") for name in "abc"] == [{pod} for pod in pods]

    assert "spec.security.allowFrom.traffic" in configured(ns)
    assert open_ports(ns, "s-a", labels_of(ns, "s-b")) == {8490}
    assert open_ports(ns, "s-a", labels_of(ns, "s-a")) == {8490, 8492}
    assert open_ports(ns, "s-daemon", labels_of(ns, "s-a")) == {9432}
    assert open_ports(ns, "s-a", {"app": "gateway"}) == set()
    for client in ["s-a", "s-daemon"]:
        assert open_ports(ns, "s--journal", labels_of(ns, client)) == {9434}

    named = {"traffic": "gateway", "metrics": "prometheus"}
    named = {use: [{"podSelector": {"matchLabels": {"app": app}}}] for use, app in named.items()}
    ns.patch("as/s", {"spec": {"security": {"allowFrom": named}}})
    until("the gateway's rule", lambda: open_ports(ns, "s-a", {"app": "gateway"}) == {8490})
    assert open_ports(ns, "s-a", {"app": "prometheus"}) == {8491}
    for app in ["gateway", "prometheus"]:
        assert open_ports(ns, "s--journal", {"app": app}) == set()
    ns.settle()
    until("the warning to go", lambda: "allowFrom" not in configured(ns))
    assert [ns.pods(f"s-{name}") for name in "abc"] == [{pod} for pod in pods]

    ns.patch("as/s", {"spec": {"security": None}})
    until("the policies to go", lambda: not ns.get("networkpolicies").get("items"))


@pytest.mark.long
def test_off_to_audit_to_enforce_under_load_fails_no_call(ns):
    agents = [sample(name, "--work-time=100ms", scale={"min": 2, "max": 2}) for name in "abc"]
    ns.run(*agents, pattern="Sequential")
    with ns.no_call_fails("s-ingress"):
        for mode in ["Audit", "Enforce"]:
            old = {name: ns.pods(f"s-{name}") for name in "abc"}
            ns.run(*agents, pattern="Sequential", security={"topology": mode})
            for name, pods in old.items():
                ns.replaced(f"s-{name}", pods)
    assert "--topology=Enforce" in json.dumps(ns.get("deploy/s-c"))
    assert ns.kubectl("exec", "caller", "--", "python", "-c", SKIP).strip() == "403"
