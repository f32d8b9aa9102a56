"""The installed controller, and others that run outside the cluster."""

import contextlib
import json
import os
import subprocess

from cluster import KUBECTL, Namespace, kubectl, run, until, wait_for_controller

SYSTEM = Namespace("kynomesh-system")
LEASE = "lease/controller.kynomesh.kyno.sh"
HEAD = {"apiVersion": "config.kynomesh.kyno.sh/v1beta1", "kind": "Configuration"}


def controllers():
    """The names of its pods, those too that are being deleted."""
    pods = SYSTEM.get("pods", "-l", "app.kubernetes.io/component=controller-manager")
    return {pod["metadata"]["name"] for pod in pods.get("items", [])}


def restart():
    old = controllers()
    SYSTEM.kubectl("rollout", "restart", "deploy/kynomesh-controller")
    wait_for_controller()
    until("the old controllers to go", lambda: not old & controllers())


def configure(**fields):
    config = json.dumps(HEAD | {"leaderElection": {"leaderElect": True}} | fields)
    SYSTEM.patch("cm/kynomesh-controller", {"data": {"config.yaml": config}})
    restart()


def leader():
    def holder():
        return (SYSTEM.get(LEASE)["spec"]["holderIdentity"] or "").split("_")[0]

    # The Lease can outlast the pod that has held it.
    return until("a leader", lambda: (name := holder()) in controllers() and name)


def leaders_metric(series):
    return SYSTEM.metric(leader(), series, port=8080, scheme="http")


@contextlib.contextmanager
def outside(directory, namespace, port, **fields):
    """A controller for one namespace. It has `port` for its metrics, and the next for its webhook."""
    kubeconfig, config = directory / f"{port}.kubeconfig", directory / f"{port}.yaml"
    kubeconfig.write_text(run(*KUBECTL, "config", "view", "--minify", "--flatten"))
    listeners = {
        "metrics": {"bindAddress": f"127.0.0.1:{port}"},
        "health": {"healthProbeBindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port + 1},
    }
    config.write_text(json.dumps(HEAD | {"namespace": namespace} | listeners | fields))
    flags = ["--image=kynomesh:dev", "--namespaced", f"--config={config}"]
    command = [os.environ["KYNOMESH"], "controller", *flags]
    with subprocess.Popen(command, env={"KUBECONFIG": kubeconfig}) as process:
        try:
            yield process
        finally:
            process.kill()


def uninstall():
    SYSTEM.kubectl("delete", "deploy/kynomesh-controller")
    until("the controllers to go", lambda: not controllers())
    kubectl("delete", "clusterrolebinding/kynomesh-controller")
