"""Leader election, the webhook, and the limit on calls to the API server."""

import base64
import datetime
import json
import os
import re
import signal
import socket
import subprocess
import time

import httpx
import pytest
from cluster import DEPLOY, KUBECTL, agent_set, install, kubectl, run, sample, until
from controller import LEASE, SYSTEM, controllers, leader, outside, uninstall

REGISTRATION = "validatingwebhookconfiguration/kynomesh-validating-webhook-configuration"
FAULTY = agent_set(
    sample("a", publicBaseURL="ftp://x"),
    sample("daemon", container={"resources": {"limits": {"cpu": "lots"}}}),
)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1] - 20000


def metric(port, series):
    try:
        lines = httpx.get(f"http://127.0.0.1:{port}/metrics").text.splitlines()
    except httpx.ConnectError:
        return 0
    return sum(float(line.split()[-1]) for line in lines if line.startswith(series))


def test_one_controller_acts_through_a_kill_a_pause_and_a_clean_exit(ns, tmp_path, port):
    uninstall()
    election = {"leaseDuration": "8s", "renewDeadline": "5s", "retryPeriod": "1s"}

    def controller(n, **timing):
        return outside(tmp_path, ns.name, port + 2 * n, leaderElection=election | timing)

    def wait_for(series, n):
        until(f"{series} of {n}", lambda: metric(port + 2 * n, series))

    def reconciles(n):
        return metric(port + 2 * n, "controller_reconciles_total")

    def scale(replicas):
        ns.kubectl("scale", "ad/s-a", f"--replicas={replicas}")
        until("the count", lambda: ns.status("ad/s-a")["readyReplicas"] == replicas)

    def lease(field):
        return datetime.datetime.fromisoformat(ns.get(LEASE)["spec"][field])

    try:
        with controller(0) as first:
            ns.run(sample("a", "--work-time=200ms", scale={"disabled": True}))
            with controller(1) as second, ns.no_call_fails("s-ingress"):
                wait_for("controller_ready", 1)
                scale(2)
                assert reconciles(1) == 0

                first.kill()
                first.wait()
                killed, renewed = datetime.datetime.now(datetime.UTC), lease("renewTime")
                scale(1)
                acquired = lease("acquireTime")
                print(f"took over {(acquired - killed).total_seconds():.2f} s after the kill")
                assert (acquired - renewed).total_seconds() >= 8

                # Waiting for this one's Lease to run out would outlast the test's patience.
                with controller(2, leaseDuration="1h") as third:
                    wait_for("controller_ready", 2)
                    before = reconciles(1)
                    second.send_signal(signal.SIGSTOP)
                    wait_for("controller_leader", 2)
                    scale(2)
                    second.send_signal(signal.SIGCONT)
                    scale(1)
                    assert metric(port + 2, "controller_leader") == 0
                    # One may have begun between the reading and the pause, for each kind.
                    assert reconciles(1) <= before + 2

                    third.terminate()
                    ended = datetime.datetime.now(datetime.UTC)
                    scale(2)
                    handover = (lease("acquireTime") - ended).total_seconds()
                    print(f"took over {handover:.2f} s after SIGTERM")
                    assert third.wait() == 0 and ns.get(LEASE)["spec"]["leaseTransitions"] == 3
    finally:
        install()


def test_the_rate_limit_holds_and_a_missing_right_is_a_clear_failure(ns, tmp_path, port):
    uninstall()
    try:
        began = time.monotonic()
        with outside(tmp_path, ns.name, port, clientConnection={"qps": 4, "burst": 2}):
            ns.apply(agent_set(sample("a")))
            until("the last object", lambda: ns.get("pdb/s-a"))
            # It has listed and watched 11 kinds, and looked for and made 12 objects or more.
            assert time.monotonic() - began > (2 * 11 + 2 * 12 - 2) / 4

        kubeconfig = json.loads(
            run(*KUBECTL, "config", "view", "--minify", "--flatten", "-o", "json")
        )
        kubeconfig["users"][0]["user"] = {"token": ns.kubectl("create", "token", "default").strip()}
        (tmp_path / "powerless").write_text(json.dumps(kubeconfig))
        config = json.loads((tmp_path / f"{port}.yaml").read_text())
        done = subprocess.run(
            [os.environ["KYNOMESH"], "controller", "--image=i", "--config=-"],
            input=json.dumps(config | {"controller": {"cacheSyncTimeout": "5s"}}),
            env={"KUBECONFIG": tmp_path / "powerless"},
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert done.returncode == 1
        assert re.search("did not sync within 5s.*AgentSet.*forbidden", done.stderr), done.stderr
    finally:
        install()


def refusal(ns):
    command = [*KUBECTL, "-n", ns.name, "apply", "--dry-run=server", "-f", "-"]
    done = subprocess.run(
        command, input=json.dumps(FAULTY), capture_output=True, text=True, check=False
    )
    return done.stderr.partition("denied the request:")[2].strip().splitlines()


def refuses_as_validate_does(ns):
    command = [os.environ["KYNOMESH"], "validate", "-"]
    done = subprocess.run(
        command, input=json.dumps(FAULTY), capture_output=True, text=True, check=False
    )
    faults = re.findall("AgentSet s: (.*)", done.stderr)
    assert len(faults) == 3 and until("a refusal", lambda: refusal(ns)) == faults


def bundle():
    return SYSTEM.get(REGISTRATION)["webhooks"][0]["clientConfig"]["caBundle"]


def test_the_webhook_makes_its_certificate_and_each_replica_serves_it(ns):
    refuses_as_validate_does(ns)
    old = bundle()
    SYSTEM.kubectl("delete", "secret/kynomesh-webhook-server-cert")
    until("a new authority", lambda: bundle() != old)
    refuses_as_validate_does(ns)

    pods, first = controllers(), leader()
    assert len(pods) == 2
    SYSTEM.kubectl("delete", "pod", first, "--wait=false")
    while first in controllers():
        assert refusal(ns)
    assert leader() != first


def test_the_webhook_follows_a_mounted_certificate_and_never_blocks_a_delete(ns, tmp_path):
    def issue():
        """Does what cert-manager would."""
        cert, key = tmp_path / "tls.crt", tmp_path / "tls.key"
        name = "subjectAltName=DNS:kynomesh-webhook-service.kynomesh-system.svc"
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=t"]
        run(*request, "-addext", name, "-out", cert, "-keyout", key)
        secret = ["secret", "tls", "kynomesh-webhook-tls", f"--cert={cert}", f"--key={key}"]
        SYSTEM.apply(json.loads(SYSTEM.kubectl("create", *secret, "--dry-run=client", "-o=json")))
        trust(cert.read_bytes())

    def trust(pem):
        config = {"caBundle": base64.b64encode(pem).decode()}
        patch = {"webhooks": [{"name": "validate.kynomesh.kyno.sh", "clientConfig": config}]}
        kubectl("patch", REGISTRATION, "-p", json.dumps(patch))

    documents = kubectl("kustomize", DEPLOY / "cert-manager").split("\n---\n")
    ours = [it for it in documents if not it.startswith("apiVersion: cert-manager.io")]
    old = controllers()
    try:
        issue()
        install("-f", "-", stdin="\n---\n".join(ours))
        until("the old controllers to go", lambda: not old & controllers())
        issue()
        pods = controllers()
        refuses_as_validate_does(ns)

        # While the API server does not trust the webhook, a faulty set gets in.
        trust(b"")
        until("the webhook to be out of reach", lambda: not refusal(ns))
        ns.apply(FAULTY)
        until("the status", lambda: "spec.agents[1].name" in ns.status("as/s").get("message", ""))
        issue()
        until("the new certificate", lambda: refusal(SYSTEM))
        ns.kubectl("delete", "as/s", "--cascade=foreground", "--timeout=3m")
        assert controllers() == pods
    finally:
        install()
