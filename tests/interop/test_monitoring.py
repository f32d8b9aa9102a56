"""deploy/monitoring, on promtool and on a Prometheus that scrapes a running set."""

import json
import math
import os
import re
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import httpx
import pytest
import yaml
from harness import KYNOMESH, free_port, until

DEPLOY = Path(__file__).parents[2] / "deploy"
MONITORS = list(yaml.safe_load_all((DEPLOY / "monitoring/podmonitors.yaml").read_text()))
RULES = yaml.safe_load((DEPLOY / "monitoring/alerts.yaml").read_text())["spec"]
DASHBOARD = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())

CAP = 4
SET = f"""
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata: {{name: team, namespace: lab}}
spec:
  pattern: Supervisor
  entry: slow
  agents:
    - name: slow
      container: {{image: i, command: [kynomesh, sample-agent, --work-time=10m]}}
      scale: {{max: 1, replicaCapacity: 2}}
      rateLimit: {{maxInFlight: {CAP}}}
      terminationGracePeriodSeconds: 1
    - name: quick
      container: {{image: i, command: [kynomesh, sample-agent]}}
      scale: {{min: 2, max: 2}}
"""
REPLICAS = {"slow": ["slow-1"], "quick": ["quick-1", "quick-2"]}
SLOW = {"namespace": "lab", "agentSet": "team", "agentDeploy": "slow"}


class RunningSet:
    def __init__(self, start, file):
        file.write_text(SET)
        self.file = file
        # The pids are logged at this level.
        self.up = start(KYNOMESH, "up", file, "--port=0", "--daemon-port=0", "--log-level=debug")
        self.daemon = self.record("every agent is ready")["daemon"].split("//")[1]
        self.brokers = {
            replica: self.record(f"[{replica} broker]", '"listening"')
            for replicas in REPLICAS.values()
            for replica in replicas
        }
        until("the cap", lambda: f"max_inflight_requests {CAP}" in self.metrics("slow-1"))
        for replica in REPLICAS["quick"]:
            until("a sibling", lambda it=replica: "ready_siblings 1" in self.metrics(it))

    def record(self, *texts):
        def find():
            lines = self.up.log.read_text().split("\n")[:-1]
            return next((line for line in lines if all(text in line for text in texts)), None)

        line = until(texts, find)
        return json.loads(line[line.index("{") :])

    def metrics(self, replica):
        return httpx.get(f"http://{self.brokers[replica]['admin']}/metrics").text

    def call(self, replica, method, params):
        url = f"http://{self.brokers[replica]['listen']}/a2a/jsonrpc"
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return httpx.post(url, json=body, headers={"A2A-Version": "1.0"}, timeout=60)

    def send(self, replica, **fields):
        return self.call(replica, "SendMessage", message(**fields))


def message(**fields):
    return {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hi"}]} | fields}


@pytest.fixture
def team(start, tmp_path):
    return RunningSet(start, tmp_path / "set.yaml")


@pytest.fixture
def controller(start, tmp_path):
    """The address of its metrics. Its API server never answers."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"http://127.0.0.1:{silent.getsockname()[1]}"
        kubeconfig = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
        }
        config = {
            "apiVersion": "config.kynomesh.kyno.sh/v1beta1",
            "kind": "Configuration",
            "controller": {"cacheSyncTimeout": "10m"},
            "metrics": {"bindAddress": "127.0.0.1:0"},
            "health": {"healthProbeBindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": free_port()},
        }
        env = {"KUBECONFIG": write(tmp_path / "kubeconfig", kubeconfig)}
        flags = ["--image=i", f"--config={write(tmp_path / 'config', config)}"]
        process = start(KYNOMESH, "controller", *flags, env=env)
        yield json.loads(process.line_with("metrics.bindAddress"))["address"]


def write(path, content):
    path.write_text(json.dumps(content))
    return str(path)


def discover(team, controller):
    """Each monitor's targets, as Kubernetes would tell of them, but at their addresses here."""
    rendered = subprocess.check_output([KYNOMESH, "render", team.file], text=True)
    objects = yaml.safe_load_all(
        f"{rendered}\n---\n{(DEPLOY / 'base/controller.yaml').read_text()}"
    )
    # For each Deployment, the port that has its metrics and where its pods serve that.
    served = {
        "team-daemon": (9433, [team.daemon]),
        "kynomesh-controller": (8080, [controller]),
    } | {
        f"team-{agent}": (8491, [team.brokers[replica]["admin"] for replica in replicas])
        for agent, replicas in REPLICAS.items()
    }
    targets = {monitor["metadata"]["name"]: [] for monitor in MONITORS}
    for deployment in (it for it in objects if it["kind"] == "Deployment"):
        name, pod = deployment["metadata"]["name"], deployment["spec"]["template"]
        labels = pod["metadata"]["labels"]
        # The daemon has the journal's metrics.
        if labels["app.kubernetes.io/component"] == "journal":
            continue
        [monitor] = (
            it for it in MONITORS if it["spec"]["selector"]["matchLabels"].items() <= labels.items()
        )
        assert monitor["spec"]["namespaceSelector"] == {"any": True}
        [endpoint] = monitor["spec"]["podMetricsEndpoints"]
        [(container, port)] = (
            (container["name"], port["containerPort"])
            for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
            for port in container.get("ports", [])
            if port["name"] == endpoint["port"]
        )
        metrics_port, addresses = served.pop(name)
        assert port == metrics_port
        for number, address in enumerate(addresses):
            meta = {
                "namespace": deployment["metadata"]["namespace"],
                "pod_name": f"{name}-{number}",
                "pod_container_name": container,
            } | {"pod_label_" + re.sub(r"\W", "_", key): value for key, value in labels.items()}
            meta = {f"__meta_kubernetes_{key}": value for key, value in meta.items()}
            targets[monitor["metadata"]["name"]].append({"targets": [address], "labels": meta})
    assert not served
    return targets


def snake_case(fields):
    return {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in fields.items()}


def scrape_config(monitor, targets):
    """What the operator makes of a PodMonitor, at a test's pace."""
    [endpoint] = monitor["spec"]["podMetricsEndpoints"]
    job = snake_case(endpoint)
    del job["port"], job["interval"]
    implied = {"namespace": "namespace", "pod": "pod_name", "container": "pod_container_name"}
    relabelings = [
        {"sourceLabels": [f"__meta_kubernetes_{source}"], "targetLabel": label}
        for label, source in implied.items()
    ] + job.pop("relabelings")
    job["relabel_configs"] = list(map(snake_case, relabelings))
    job["metric_relabel_configs"] = list(map(snake_case, job.pop("metric_relabelings", [])))
    job["tls_config"] = snake_case(job.get("tls_config", {}))
    name = monitor["metadata"]["name"]
    return job | {"job_name": f"podMonitor/{name}", "static_configs": targets[name]}


class Prometheus:
    def __init__(self, start, directory, targets):
        self.directory = directory
        address = f"127.0.0.1:{free_port()}"
        self.api = httpx.Client(base_url=f"http://{address}/api/v1")
        self.process = start(
            os.environ["PROMETHEUS"],
            f"--config.file={self.configure(targets)}",
            f"--storage.tsdb.path={directory}/data",
            f"--web.listen-address={address}",
        )
        self.process.line_with("ready to receive")

    def configure(self, targets):
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
            "rule_files": [write(self.directory / "rules.json", RULES)],
            "scrape_configs": [scrape_config(monitor, targets) for monitor in MONITORS],
        }
        return write(self.directory / "prometheus.json", config)

    def get(self, path, params):
        reply = self.api.get(path, params=params)
        assert reply.is_success, f"{params}: {reply.text}"
        return reply.json()["data"]

    def query(self, expression):
        """The labels of the series that have a number. A quantile of nothing has NaN."""
        result = self.get("/query", {"query": expression})["result"]
        return [it["metric"] for it in result if math.isfinite(float(it["value"][1]))]

    def wait_for(self, expression):
        return until(expression, lambda: self.query(expression))

    def alerts(self, name=".+"):
        """Pending ones too: the unit tests see to how long each waits."""
        return self.query(f'group by ({", ".join(SLOW)}) (ALERTS{{alertname=~"{name}"}})')


def interpolate(query, **variables):
    variables = {"namespace": "lab", "__rate_interval": "2m"} | variables
    return re.sub(r"\$(\w+)", lambda name: variables[name[1]], query)


def assert_the_dashboard_has_data(prometheus):
    choices, everything = {}, {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            query = interpolate(variable["query"], **everything)
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
            choices[variable["name"]] = prometheus.get(
                f"/label/{label}/values", {"match[]": series}
            )
        if "allValue" in variable:
            everything[variable["name"]] = variable["allValue"]
    assert choices == {"namespace": ["lab"], "set": ["team"], "agent": ["quick", "slow"]}

    for target in (target for panel in DASHBOARD["panels"] for target in panel["targets"]):
        legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        for labels in prometheus.wait_for(interpolate(target["expr"], **everything)):
            assert labels.keys() == legend, target
        for labels in prometheus.wait_for(interpolate(target["expr"], set="team", agent="slow")):
            assert labels.get("agentDeploy", "slow") == "slow", target


def test_the_alerts_pass_promtools_tests(tmp_path):
    tests = shutil.copy(Path(__file__).parent / "alerts.test.yaml", tmp_path)
    rules = write(tmp_path / "rules.json", RULES)
    subprocess.run([os.environ["PROMTOOL"], "check", "rules", "--lint-fatal", rules], check=True)
    subprocess.run([os.environ["PROMTOOL"], "test", "rules", tests], check=True)

    groups = yaml.safe_load(Path(tests).read_text())["tests"]
    cases = [case for group in groups for case in group["alert_rule_test"]]
    names = [rule["alert"] for group in RULES["groups"] for rule in group["rules"]]
    assert {(case["alertname"], bool(case["exp_alerts"])) for case in cases} == {
        (name, fires) for name in names for fires in [True, False]
    }


def test_every_query_and_alert_has_data_from_a_running_set(team, controller, start, tmp_path):
    targets = discover(team, controller)
    prometheus = Prometheus(start, tmp_path, targets)
    prometheus.wait_for(f"sum(up) == {sum(map(len, targets.values()))}")
    prometheus.wait_for("count(daemon_drains_cut_total == 0) == 2")
    assert not prometheus.query('{exported_namespace!=""}')

    task = team.send("quick-1").json()["result"]["task"]
    assert task["status"]["state"] == "TASK_STATE_COMPLETED"
    for replica in REPLICAS["quick"]:
        assert "result" in team.call(replica, "GetTask", {"id": task["id"]}).json()
    error = team.send("slow-1", taskId="no-such-task")
    assert error.status_code == 200 and "error" in error.json()
    outcomes = "sum by (agentDeploy, outcome) (broker_task_outcomes_total)"
    prometheus.wait_for("sum(broker_task_outcomes_total) == 2")
    assert {(it["agentDeploy"], it["outcome"]) for it in prometheus.query(f"{outcomes} == 1")} == {
        ("quick", "completed"),
        ("slow", "error"),
    }
    prometheus.wait_for('sum(broker_forwarded_total{reason="owner"}) == 1')
    # The daemon is missed until its first scrape.
    until("no alerts", lambda: not prometheus.alerts())

    with ThreadPoolExecutor(CAP) as pool:
        held = [pool.submit(team.send, "slow-1") for _ in range(CAP)]
        prometheus.wait_for(f'sum(broker_inflight_requests{{agentDeploy="slow"}}) == {CAP}')
        assert [team.send("slow-1").status_code for _ in range(5)] == [429] * 5
        for alert in ["KynomeshShedding", "KynomeshSaturatedAtMax"]:
            assert until(alert, lambda it=alert: prometheus.alerts(it)) == [SLOW]
        assert_the_dashboard_has_data(prometheus)

        assert not prometheus.alerts("KynomeshDrainCut")
        os.kill(team.record('"started"', '"slow-1 broker"')["pid"], signal.SIGTERM)
        assert all("DRAIN_DEADLINE" in call.result().text for call in held)
    assert until("the cut", lambda: prometheus.alerts("KynomeshDrainCut")) == [SLOW]
    prometheus.wait_for("sum(daemon_drains_cut_total) == 1")

    # The daemon's pod goes, and with it its `up`.
    prometheus.configure(targets | {"kynomesh-daemon": []})
    prometheus.process.send_signal(signal.SIGHUP)
    prometheus.wait_for('absent(up{job="kynomesh-daemon"})')
    missing = until("the daemon to be missed", lambda: prometheus.alerts("KynomeshDaemonMissing"))
    assert missing == [{"namespace": "lab", "agentSet": "team"}]


def test_no_caller_can_add_a_series(team):
    def series():
        lines = team.metrics("quick-1").splitlines()
        return dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))

    address, before, rounds = team.brokers["quick-1"]["listen"], series(), 300
    with (
        httpx.Client(base_url=f"http://{address}") as client,
        grpc.insecure_channel(address) as channel,
    ):
        for word in (f"x{number}" for number in range(rounds)):
            client.headers.update({"Host": f"{word}.invalid", "A2A-Version": "1.0"})
            for method, params in [("SendMessage", message(contextId=word)), (word, {"id": word})]:
                body = {"jsonrpc": "2.0", "id": word, "method": method, "params": params}
                client.post("/a2a/jsonrpc", json=body)
            client.get(f"/a2a/rest/tasks/{word}", headers={"A2A-Version": word})
            client.get(f"/.well-known/agent-card.json?{word}")
            client.request(word.upper(), f"/{word}")
            with pytest.raises(grpc.RpcError):
                channel.unary_unary(f"/lf.a2a.v1.A2AService/{word}")(b"", timeout=60)

    def has_counted(transport):
        return int(series()[f'broker_requests_total{{transport="{transport}"}}']) >= rounds

    until("every call", lambda: all(map(has_counted, ["jsonrpc", "rest", "grpc", "passthrough"])))
    assert series().keys() == before.keys()
