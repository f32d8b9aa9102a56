"""The Helm chart, and the rights that an installation gives to users."""

import json
import os
import subprocess

import pytest
import yaml
from cluster import DEPLOY, KUBECTL, agent_set, kubectl, run, sample, until

HELM = os.environ["HELM"]


def by_name(text):
    """The objects, without what only Helm needs, and with the configuration parsed."""
    objects = {}
    for it in yaml.safe_load_all(text):
        if it["kind"] == "CustomResourceDefinition":
            it["metadata"].pop("annotations", None)
        if it["kind"] == "Deployment":
            it["spec"]["template"]["metadata"].pop("annotations", None)
        if it["kind"] == "ConfigMap":
            it["data"] = {name: yaml.safe_load(value) for name, value in it["data"].items()}
        if it["kind"] != "Namespace":
            objects[it["kind"], it["metadata"]["name"]] = it
    return objects


def template(*flags, namespace="kynomesh-system"):
    return run(HELM, "template", "kynomesh", DEPLOY, f"--namespace={namespace}", *flags)


@pytest.mark.parametrize(
    ("value", "overlay"),
    [
        (None, None),
        ("namespaced", "namespaced"),
        ("certManager", "cert-manager"),
        ("monitoring.enabled", "monitoring"),
    ],
)
def test_the_chart_gives_the_same_objects_as_the_plain_manifests(value, overlay):
    expected = by_name(kubectl("kustomize", DEPLOY / overlay)) if overlay else {}
    if overlay in [None, "monitoring"]:
        expected |= by_name((DEPLOY / "install.yaml").read_text())
    assert by_name(template(*([f"--set={value}=true"] if value else []))) == expected


def test_the_charts_values_have_their_effect():
    values = "image=a/b:1,replicas=3,resources.limits.memory=1Gi,config.clientConnection.qps=7"
    values += ",certManager=true,namespaced=true,monitoring.enabled=true"
    text = template(f"--set={values}", namespace="other")
    assert "kynomesh-system" not in text
    objects = by_name(text)
    spec = objects["Deployment", "kynomesh-controller"]["spec"]
    [container] = spec["template"]["spec"]["containers"]
    assert (spec["replicas"], container["image"]) == (3, "a/b:1")
    assert container["resources"]["limits"] == {"memory": "1Gi"}
    config = objects["ConfigMap", "kynomesh-controller"]["data"]["config.yaml"]
    assert config["clientConnection"] == {"qps": 7, "burst": 100}


def test_a_namespaces_admin_can_apply_a_set_and_its_viewer_only_read(ns):
    def can(user, *args):
        command = [*KUBECTL, "-n", ns.name, f"--as={user}", *args]
        manifest = json.dumps(agent_set(sample("a")))
        return subprocess.run(command, input=manifest, text=True, check=False).returncode == 0

    for role in ["admin", "view"]:
        ns.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    apply = ["apply", "--dry-run=server", "-f", "-"]
    until(
        "the rights", lambda: can("admin", *apply) and can("view", "get", "agentsets,agentdeploys")
    )
    assert not can("view", *apply)
