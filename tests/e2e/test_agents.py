"""Real SDKs and tools against brokered pods."""

import base64
import json
import os

import grpc
import httpx
import pytest
from cluster import NO_TRIAL, PYTHON_IMAGE, SEND, agent_set, run, sample, until

CALL = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": SEND}
# What an agent that runs as root sees of its broker, once it has taken the broker's user and group.
LOOK_AT_BROKER = """
import os, pathlib
os.setgid(65532), os.setuid(65532)
[broker] = [it.parent for it in pathlib.Path("/proc").glob("*/cmdline") if b"\\0broker\\0" in it.read_bytes()]
for name in ["root/etc/kynomesh/identity/tls.key", "environ", "mem"]:
    try:
        (broker / name).open()
    except OSError as error:
        print(error.strerror)
"""
CARD = "/.well-known/agent-card.json"


def python(name, program, container, **fields):
    command = {"image": PYTHON_IMAGE, "command": ["python", f"/programs/{program}.py"], "args": []}
    return sample(name, container=command | container, **fields)


def relay(name, binding, **fields):
    return python(name, "relay", {"env": [{"name": "BINDING", "value": binding}]}, **fields)


def ask(ns):
    """The entry agent's answer, or nothing."""
    with ns.forwarded("svc/s-ingress") as host:
        url = httpx.get(f"http://{host}{CARD}").json()["supportedInterfaces"][0]["url"]
        answer = httpx.post(url, json=CALL, headers={"A2A-Version": "1.0"}, timeout=60).json()
    return answer["result"]["message"]["parts"][0]["text"] if "result" in answer else None


def test_the_kynomesh_sdk_calls_its_peers_through_replicas_and_renewals(ns):
    two = {"scale": {"min": 2}}
    ns.run(relay("entry", "JSONRPC"), relay("json", "JSONRPC", **two), relay("grpc", "GRPC", **two))
    entry, by_json, by_grpc = ask(ns).split()
    assert len(ns.pods("s-json")) == len(ns.pods("s-grpc")) == 2
    assert ns.metric(by_json, 'broker_requests_total{transport="jsonrpc"}') == 1
    assert ns.metric(by_grpc, 'broker_requests_total{transport="grpc"}') == 1
    user = ["python", "-c", "import os; print(os.getuid(), os.path.exists('/etc/kynomesh'))"]
    assert ns.kubectl("exec", entry, "--", *user) == "0 False\n"
    seen = ns.kubectl("exec", entry, "--", "python", "-c", LOOK_AT_BROKER)
    assert seen.splitlines() == ["Permission denied"] * 3
    assert "file can be read" not in ns.kubectl("logs", entry, "-c", "broker")

    # These agents have no handler for SIGTERM, and their pods have to go all the same.
    # The client has pinned one replica's certificate. That goes, and the identities are renewed.
    pods = ns.pods("s-grpc")
    ns.kubectl("delete", "secret", "s-grpc-identity", "s-daemon-identity")
    ns.kubectl("delete", "pod", by_grpc)
    same_entry, _, other = ask(ns).split()
    assert same_entry == entry and other != by_grpc
    ns.settle()
    assert pods - {by_grpc} < ns.pods("s-grpc")
    [daemon] = ns.pods("s-daemon")
    observed = 'daemon_pods_observed{agentdeploy="grpc"}'
    until("both brokers", lambda: ns.metric(daemon, observed, 9433) == 2)

    # A new serving certificate rolls the agent, and then its caller and nobody else.
    pods, bystanders = ns.pods("s-grpc"), ns.pods("s-json")
    ns.kubectl("delete", "secret", "s-grpc-tls")
    ns.replaced("s-grpc", pods)
    ns.replaced("s-entry", {entry})
    assert ask(ns).split()[2] in ns.pods("s-grpc")
    assert ns.pods("s-json") == bystanders


def test_a_stock_agent_works_on_a_tcp_port(ns):
    ns.run(python("stock", "stock", {"ports": [{"name": "a2a", "containerPort": 8000}]}))
    assert ask(ns) == "HELLO"


def test_curl_and_grpcurl_follow_the_card_and_verify_the_broker(ns, tmp_path):
    ns.run(sample("a"), sample("b"))
    ca = tmp_path / "ca.crt"
    ca.write_text(ns.get("configmap/s-ca")["data"]["ca.crt"])
    version = ["-H", "A2A-Version: 1.0"]
    with ns.forwarded("svc/s-ingress") as host:

        def urls(*flags):
            card = json.loads(run("curl", "-fsS", "--cacert", ca, *flags))
            return {it["protocolBinding"]: it["url"] for it in card["supportedInterfaces"]}

        served = urls(f"https://{host}{CARD}")
        assert served["JSONRPC"] == f"https://{host}/a2a/jsonrpc"
        answers = [
            run(
                "curl",
                "-fsS",
                "--cacert",
                ca,
                *version,
                "--json",
                json.dumps(CALL),
                served["JSONRPC"],
            ),
            run(
                os.environ["GRPCURL"],
                *["-cacert", ca, *version, "-d", json.dumps(SEND)],
                *[served["GRPC"], "lf.a2a.v1.A2AService/SendMessage"],
            ),
        ]
        for answer in map(json.loads, answers):
            artifacts = answer.get("result", answer)["task"]["artifacts"]
            assert [artifact["name"] for artifact in artifacts] == ["a", "b"]
        for used, advertised in [("s-ingress", "s-ingress"), ("evil.test", f"s-a.{ns.name}.svc")]:
            assert (
                urls("-H", f"Host: {used}:8490", f"http://{host}{CARD}")["GRPC"]
                == f"{advertised}:8490"
            )


def test_the_daemon_takes_reports_only_with_its_own_sets_certificate(ns):
    ns.run(sample("a"))
    ns.run(sample("a"), name="other")

    def report(identity):
        def pem(secret, file):
            return secret and base64.b64decode(ns.get(f"secret/{secret}")["data"][file])

        trust = [pem("s-ca", "tls.crt"), pem(identity, "tls.key"), pem(identity, "tls.crt")]
        name = [("grpc.ssl_target_name_override", "daemon.kynomesh.internal")]
        with (
            ns.forwarded("svc/s-daemon", 9432) as host,
            grpc.secure_channel(host, grpc.ssl_channel_credentials(*trust), name) as channel,
        ):
            # A LoadReport whose agent is "a".
            channel.stream_unary("/kynomesh.daemon.v1.Daemon/Report")(
                iter([b"\x0a\x01a"]), timeout=30
            )

    report("s-a-identity")
    for identity, code in [(None, "UNAUTHENTICATED"), ("other-a-identity", "UNAVAILABLE")]:
        with pytest.raises(grpc.RpcError) as refusal:
            report(identity)
        assert refusal.value.code().name == code


@pytest.mark.long
def test_a_changed_card_restarts_an_agent_that_has_read_the_old_one(ns):
    def agents(description):
        env = [{"name": "BINDING", "value": "JSONRPC"}, {"name": "ABOUT", "value": description}]
        return relay("entry", "JSONRPC"), python("peer", "relay", {"env": env})

    def card(agent):
        return ns.status(f"ad/s-{agent}").get("card", {})

    def recorded(pod):
        read = "import json; print(json.load(open('/var/run/kynomesh/peer-hashes.json'))['peer']['hash'])"
        return ns.kubectl("exec", pod, "--", "python", "-c", read).strip()

    ns.run(*agents("one"), driftReload={"enabled": True})
    entry, _ = ask(ns).split()
    assert until("a settled card", lambda: card("peer").get("hash")) == recorded(entry)

    ns.run(*agents("two"), driftReload={"enabled": True})
    ns.replaced("s-entry", {entry})
    [event] = ns.get("events", "--field-selector=reason=PeerCardChanged")["items"]
    assert event["involvedObject"]["name"] == "s-entry" and "card of peer" in event["message"]
    entry, _ = ask(ns).split()
    assert recorded(entry) == card("peer")["hash"]
    until("the restart to be over", lambda: "replacing" not in card("entry"))
    assert ns.pods("s-entry") == {entry}


def test_with_no_trial_a_rollout_waits_for_a_daemon_that_is_replaced_but_not_one_that_fails(ns):
    def roll(version, daemon):
        old = ns.pods("s-a")
        agent = sample("a", f"--name={version}", updateStrategy=NO_TRIAL)
        ns.apply(agent_set(agent, templates={"daemon": daemon}))
        ns.replaced("s-a", old)
        return [ns.get(f"pod/{min(ns.pods(name))}") for name in ["s-a", "s-daemon"]]

    ns.run(sample("a"))
    agent, daemon = roll("second", {"metadata": {"labels": {"version": "second"}}})
    [ready] = [it for it in daemon["status"]["conditions"] if it["type"] == "Ready"]
    assert ready["status"] == "True" and daemon["metadata"]["labels"]["version"] == "second"
    assert ready["lastTransitionTime"] <= agent["metadata"]["creationTimestamp"]

    _, daemon = roll("third", {"nodeSelector": {"no": "such"}})
    assert daemon["status"]["phase"] == "Pending"
