"""kubectl on the named context, and a namespace to test in."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import httpx

# Never the current context.
KUBECTL = ["kubectl", f"--context={os.environ['E2E_CONTEXT']}"]
DEPLOY = Path(__file__).parents[2] / "deploy"
PYTHON_IMAGE = "kynomesh-python:dev"
KINDS = ("jsonrpc", "grpc_stream", "rest_stream", "grpc_unary", "rest_on_a_new_connection")
PATIENCE_SECONDS = 180
# An `updateStrategy`, for a rollout under load whose trial is not the point.
NO_TRIAL = {"halt": {"enabled": False}}
SEND = {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}}


class CommandFailed(AssertionError):
    pass


def run(*command, stdin=None):
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=600, check=False
    )
    if done.returncode:
        raise CommandFailed(f"{command}: {done.stderr}")
    return done.stdout


def kubectl(*args, stdin=None):
    return run(*KUBECTL, *args, stdin=stdin)


def until(what, attempt):
    """Returns the first result of `attempt` that is true.

    A field that is missing, or a pod that does not answer, counts as not yet.
    """
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            if result := attempt():
                return result
            cause = None
        except (LookupError, CommandFailed, httpx.TransportError) as error:
            cause = error
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}") from cause
        time.sleep(0.5)


def install(*source, stdin=None):
    source = source or ["-f", DEPLOY / "install.yaml"]
    kubectl("apply", "--server-side", "--force-conflicts", *source, stdin=stdin)
    # `kubectl wait` fails on a definition that has no conditions yet.
    crds = ["get", "crd", "-l", "app.kubernetes.io/part-of=kynomesh", "-o", "json"]

    def are_established():
        statuses = [crd.get("status", {}) for crd in json.loads(kubectl(*crds))["items"]]
        conditions = [it for status in statuses for it in status.get("conditions") or []]
        return [it["status"] for it in conditions if it["type"] == "Established"] == ["True"] * 2

    until("the CRDs", are_established)
    wait_for_controller()


def wait_for_controller():
    kubectl(
        "-n", "kynomesh-system", "rollout", "status", "deploy/kynomesh-controller", "--timeout=3m"
    )


def sample(name, *args, container=None, **fields):
    """An agent that is `kynomesh sample-agent`, on the SDK's sockets.

    Its idle contexts keep no pod. For the default, pass `conversations={}`.
    """
    program = {"image": "kynomesh:dev", "args": ["sample-agent", *args]}
    quick = {"readinessProbe": {"periodSeconds": 1, "failureThreshold": 10}}
    agent = {"name": name, "container": program | quick | (container or {})}
    return agent | {"conversations": {"holdIdle": "Never"}} | fields


def stock(version="1", **fields):
    """The agent `a` on `a2a-sdk`, which keeps its tasks in memory."""
    container = {
        "image": PYTHON_IMAGE,
        "command": ["python", "/programs/a2a_1.py"],
        "args": [],
        "ports": [{"name": "a2a", "containerPort": 8000}],
        "env": [{"name": "VERSION", "value": version}],
    }
    return sample("a", container=container, scale={"disabled": True}) | fields


def resource(kind, name, spec):
    version = "kynomesh.kyno.sh/v1alpha1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def agent_set(*agents, name="s", **fields):
    spec = {"pattern": "Supervisor", "entry": agents[0]["name"], "agents": agents}
    return resource("AgentSet", name, spec | fields)


class Namespace:
    def __init__(self, name):
        self.name = name

    def kubectl(self, *args, stdin=None):
        return kubectl("-n", self.name, *args, stdin=stdin)

    def apply(self, manifest):
        self.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(manifest))

    def run(self, *agents, name="s", **fields):
        """Applies a set, and waits until all of it is as it says."""
        self.apply(agent_set(*agents, name=name, **fields))
        self.settle(f"as/{name}")

    def settle(self, what="as/s"):
        for condition in ["AgentsHealthy" if what.startswith("as/") else "PodsHealthy", "Deployed"]:
            self.kubectl("wait", f"--for=condition={condition}", what, "--timeout=3m")

    def get(self, what, *flags):
        return json.loads(
            self.kubectl("get", what, *flags, "--ignore-not-found", "-o", "json") or "{}"
        )

    def status(self, what):
        return self.get(what).get("status", {})

    def patch(self, what, patch):
        self.kubectl("patch", what, "--type=merge", "-p", json.dumps(patch))

    def pods(self, deployment):
        """The names of its pods, those too that are being deleted."""
        found = self.get("pods", "-l", f"app.kubernetes.io/name={deployment}").get("items", [])
        return {pod["metadata"]["name"] for pod in found}

    def replaced(self, deployment, old):
        until(f"{old} to go", lambda: (now := self.pods(deployment)) and not now & old)

    def metric(self, pod, series, port=8491, scheme="https"):
        path = f"/api/v1/namespaces/{self.name}/pods/{scheme}:{pod}:{port}/proxy/metrics"
        lines = kubectl("get", "--raw", path).splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(series))

    @contextlib.contextmanager
    def _child(self, *args):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*KUBECTL, "-n", self.name, *args], **pipes) as child:
            try:
                yield child
            finally:
                child.kill()

    @contextlib.contextmanager
    def forwarded(self, target, port=8490):
        """Yields HOST:PORT on this machine."""
        with self._child("port-forward", target, f":{port}") as child:
            yield child.stdout.readline().split()[2].replace("127.0.0.1", "localhost")

    @contextlib.contextmanager
    def watching(self, what, jsonpath, values):
        """Adds to `values` each value that the field has had by the end."""
        with self._child("get", what, "--watch", "-o", f'jsonpath={jsonpath}{{"\\n"}}') as child:
            values += child.stdout.readline().split()
            yield
            child.terminate()
            values += child.communicate()[0].split()

    def evict(self, pod, **fields):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        eviction |= fields
        path = f"/api/v1/namespaces/{self.name}/pods/{pod}/eviction"
        kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction))

    def caller(self):
        """The name of a pod to call from. It is made when it is first needed."""
        if not self.get("pod/caller"):
            self.kubectl("run", "caller", f"--image={PYTHON_IMAGE}", "--", "sleep", "3600")
            self.kubectl("wait", "--for=condition=Ready", "pod/caller", "--timeout=3m")
        return "caller"

    def reach(self, service):
        """Waits until the Service leads to a pod, which is a little after that pod is ready."""
        command = ["exec", self.caller(), "--", "python", "/programs/reach.py", service]
        until(f"the Service {service}", lambda: self.kubectl(*command) == "")

    @contextlib.contextmanager
    def calling(self, program, *args):
        """Runs one of `programs/` in a pod. Yields its tally, which is filled in at the end."""
        with self.talking_to(program, *args) as (_, tally):
            yield tally

    @contextlib.contextmanager
    def talking_to(self, program, *args):
        """The same, but it yields the process too."""
        command = ["python", f"/programs/{program}.py", *map(str, args)]
        with self._child("exec", "-i", self.caller(), "--", *command) as child:
            assert child.stdout.readline() == "started\n"
            tally = {}
            yield child, tally
            tally |= json.loads(child.communicate(timeout=PATIENCE_SECONDS)[0])

    def load(self, service, callers=5, kinds=KINDS):
        """Calls through the Service."""
        return self.calling("load", service, callers, *kinds)

    @contextlib.contextmanager
    def conversations(self, url, count):
        """They wait for input meanwhile, and then all have to be continued with their history."""
        with self.calling("converse", url, count) as tally:
            yield
        assert tally == {"TASK_STATE_COMPLETED after ask and answer": count}, tally

    @contextlib.contextmanager
    def no_call_fails(self, service, callers=5, kinds=KINDS):
        with self.load(service, callers, kinds) as tally:
            yield
        assert {outcome.split(": ", 1)[1] for outcome in tally} == {"ok"}, tally
        assert len(tally) == min(callers, len(kinds)), tally
        print(tally)
