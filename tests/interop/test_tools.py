"""grpcurl, promtool, Prometheus and pprof."""

import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from harness import KYNOMESH, free_port, until


def run(tool, *args, stdin=None):
    command = [os.environ[tool], *args]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def broker(start, start_broker):
    agent = start(KYNOMESH, "sample-agent", "--port=0", "--grpc-port=0")
    return start_broker(agent, "--max-in-flight=8")


@pytest.mark.parametrize("security", ["-plaintext", "-insecure"])
def test_grpcurl_needs_no_proto_file(start_agent, start_broker, security):
    broker = start_broker(start_agent("a2a_1.py"))
    assert "lf.a2a.v1.A2AService" in run("GRPCURL", security, broker.address, "list").split()
    message = {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}}
    call = [security, "-H", "A2A-Version: 1.0", "-d", json.dumps(message), broker.address]
    reply = json.loads(run("GRPCURL", *call, "lf.a2a.v1.A2AService/SendMessage"))
    assert reply["task"]["artifacts"][0]["parts"] == [{"text": "hello"}]
    events = run("GRPCURL", *call, "lf.a2a.v1.A2AService/SendStreamingMessage")
    assert "TASK_STATE_COMPLETED" in events
    broker.assert_carried("GRPC", 2)


def test_promtool_accepts_the_metrics(broker):
    assert "broker_request_duration_seconds_bucket" in broker.metrics()
    run("PROMTOOL", "check", "metrics", stdin=broker.metrics())


def test_prometheus_scrapes_over_https(broker, start, tmp_path):
    job = {
        "job_name": "broker",
        "scrape_interval": "200ms",
        "scheme": "https",
        "tls_config": {"insecure_skip_verify": True},
        "static_configs": [{"targets": [broker.admin]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    start(
        os.environ["PROMETHEUS"],
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ).line_with("ready to receive")
    query = f"http://{address}/api/v1/query?query=broker_max_inflight_requests"
    [sample] = until("a scrape", lambda: httpx.get(query).json()["data"]["result"])
    assert sample["value"][1] == "8"


def test_promtool_accepts_the_daemons_metrics_but_for_the_label_names_of_the_api(start):
    example = Path(__file__).parents[2] / "examples/sequential.yaml"
    runner = start(KYNOMESH, "up", example, "--port=0", "--daemon-port=0")
    daemon = json.loads(runner.line_with("every agent is ready"))["daemon"]
    runner.line_with("[daemon]")
    metrics = until("a round", lambda: "knee" in (it := httpx.get(f"{daemon}/metrics").text) and it)
    snake_case = metrics.replace("agentSet=", "set=").replace("agentDeploy=", "deploy=")
    run("PROMTOOL", "check", "metrics", stdin=snake_case)


def test_pprof_reads_the_controllers_profile_and_promtool_its_metrics(start, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster = {
            "name": "c",
            "cluster": {"server": f"http://127.0.0.1:{silent.getsockname()[1]}"},
        }
        context = {"name": "c", "context": {"cluster": "c"}}
        kubeconfig = {"current-context": "c", "contexts": [context], "clusters": [cluster]}
        config = {
            "apiVersion": "config.kynomesh.kyno.sh/v1beta1",
            "kind": "Configuration",
            "controller": {"cacheSyncTimeout": "10m"},
            "pprofBindAddress": "127.0.0.1:0",
            "metrics": {"bindAddress": "127.0.0.1:0"},
            "health": {"healthProbeBindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": free_port()},
        }
        for name, content in [("kubeconfig", kubeconfig), ("config", config)]:
            (tmp_path / name).write_text(json.dumps(content))
        flags = ["--image=i", f"--config={tmp_path}/config"]
        controller = start(
            KYNOMESH, "controller", *flags, env={"KUBECONFIG": f"{tmp_path}/kubeconfig"}
        )
        metrics, pprof = (
            f"http://{json.loads(controller.line_with(field))['address']}"
            for field in ["metrics.bindAddress", "pprofBindAddress"]
        )
        monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path))
        with ThreadPoolExecutor() as pool, httpx.Client() as client:
            top = pool.submit(run, "GO", "tool", "pprof", "-top", "-seconds=2", pprof)
            while not top.done():
                scraped = client.get(f"{metrics}/metrics").text
                time.sleep(0.002)
    assert "Type: cpu" in top.result() and "kynomesh_reconciler::manager" in top.result()
    run("PROMTOOL", "check", "metrics", stdin=scraped)
