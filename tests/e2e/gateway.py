"""The tutorial's set behind Traefik, with examples/ingress.yaml. `make gateway` runs these."""

import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from cluster import DEPLOY, KUBECTL, PYTHON_IMAGE, run, until

URL = "http://localhost:8800"
STREAM_SECONDS = 600


@pytest.fixture
def gateway(ns, tmp_path):
    """Returns a function that changes the tutorial's agent."""
    tutorial = (DEPLOY.parent / "docs/tutorial.md").read_text()
    text = re.search(r"cat >set.yaml <<'EOF'\n(.*?)EOF", tutorial, re.DOTALL)[1]
    ns.kubectl("create", "secret", "generic", "model", "--from-literal=API_KEY=a")
    text = text.replace("registry.example.com/shouter:1", PYTHON_IMAGE)
    manifest = json.loads(ns.kubectl("create", "--dry-run=client", "-ojson", "-f-", stdin=text))

    def apply(change):
        change(agent := manifest["spec"]["agents"][0])
        agent["publicBaseURL"] = URL
        ns.apply(manifest)
        ns.settle("as/team")
        ingress = (DEPLOY.parent / "examples/ingress.yaml").read_text()
        ns.kubectl(*re.search(r"kubectl (annotate .*)", ingress)[1].split())
        ns.kubectl("apply", "-f-", stdin=ingress.replace("agents.example.com", "localhost"))
        until("the route", lambda: card().is_success)

    (tmp_path / "config").write_text(run(*KUBECTL, "config", "view", "--minify", "--flatten"))
    command = [
        os.environ["TRAEFIK"],
        f"--entryPoints.web.address=127.0.0.1:{httpx.URL(URL).port}",
        f"--providers.kubernetesIngress.namespaces={ns.name}",
        "--global.checkNewVersion=false",
    ]
    env = os.environ | {"KUBECONFIG": str(tmp_path / "config")}
    with subprocess.Popen(command, env=env) as traefik:
        yield apply
        traefik.kill()


def card():
    return httpx.get(f"{URL}/.well-known/agent-card.json")


def call(binding, text, *flags):
    command = [os.environ["KYNOMESH"], "call", f"--binding={binding}", *flags, URL, text]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=True)
    # It would try again, or poll, and so hide a fault of the route.
    assert "WARN" not in done.stderr, done.stderr
    return done.stdout


def test_the_card_leads_to_the_gateway_and_a_call_on_each_binding_wakes_the_agent(ns, gateway):
    scale = {"min": 0, "max": 1, "idleSeconds": 5}
    gateway(lambda agent: agent.update(scale=scale, a2a={"translate": True}))
    for binding in ["jsonrpc", "rest", "grpc"]:
        until("sleep", lambda: not ns.pods("team-shouter"))
        assert all("localhost:8800" in it["url"] for it in card().json()["supportedInterfaces"])
        assert not ns.pods("team-shouter")
        began = time.monotonic()
        assert call(binding, "hello") == "HELLO\n"
        print(f"{binding}: answered {time.monotonic() - began:.1f} s after the call")


def test_a_silent_stream_of_ten_minutes_ends_well_on_each_binding(gateway):
    gateway(lambda agent: agent["container"].update(command=["python", "/programs/a2a_1.py"]))

    def stream(binding):
        began = time.monotonic()
        lines = call(binding, f"sleep {STREAM_SECONDS}", "--json").splitlines()
        print(f"{binding}: {len(lines)} events in {time.monotonic() - began:.0f} s")
        return json.loads(lines[-1])["statusUpdate"]["status"]["state"]

    with ThreadPoolExecutor() as threads:
        assert set(threads.map(stream, ["jsonrpc", "rest", "grpc"])) == {"TASK_STATE_COMPLETED"}
