"""What the controller does, and leaves undone, to objects."""

import json
import os
import re
import time

import pytest
from cluster import (
    DEPLOY,
    agent_set,
    install,
    kubectl,
    run,
    sample,
    until,
)
from controller import SYSTEM, uninstall

KINDS = "ad,deploy,rs,pod,svc,pdb,pvc,secret,cm,sa,role,rolebinding"


def ours(ns):
    found = ns.get(KINDS, "-l", "app.kubernetes.io/part-of=kynomesh").get("items", [])
    return {f"{it['kind']}/{it['metadata']['name']}": it for it in found}


def writes():
    """Those that the API server has had for any kind of ours."""
    kinds = "agent|deployments|services|secrets|configmaps|roles|rolebindings|poddisruptionbudgets"
    kinds += "|persistentvolumeclaims"
    series = rf'^apiserver_request_total.*resource="(?:{kinds}).*verb="(?:APPLY|PATCH|PUT|POST)".* (\d+)$'
    return sum(map(int, re.findall(series, kubectl("get", "--raw", "/metrics"), re.MULTILINE)))


def test_a_restricted_set_is_as_rendered_and_goes_quiet_and_leaves_nothing(ns):
    kubectl("label", "namespace", ns.name, "pod-security.kubernetes.io/enforce=restricted")
    security = {
        "runAsUser": 1000,
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    agents = [sample(name, container={"securityContext": security}) for name in "ab"]
    ns.run(*agents)
    rendered = run(
        os.environ["KYNOMESH"], "render", "-", "-n", ns.name, stdin=json.dumps(agent_set(*agents))
    )
    listed = ns.kubectl("get", "-f", "-", "-o", "name", stdin=rendered).split()
    assert len(listed) == len(
        [name for name in ours(ns) if not name.startswith(("Pod/", "ReplicaSet/"))]
    )

    def is_quiet():
        before = writes()
        time.sleep(15)
        return 0 < before == writes()

    until("a spell with no writes", is_quiet)
    ns.run(agents[0])
    until("b's objects to go", lambda: not [name for name in ours(ns) if "/s-b" in name])
    ns.kubectl("delete", "as/s")
    until("all to go", lambda: not ours(ns))


def test_hand_edits_are_repaired_and_a_restart_is_let_be(ns):
    ns.run(sample("a", scale={"disabled": True}))
    ns.kubectl("scale", "ad/s-a", "--replicas=2")
    old = ns.pods("s-a")
    ns.kubectl("rollout", "restart", "deploy/s-a")
    ns.replaced("s-a", old)

    def contents():
        kinds = ("AgentDeploy", "Deployment", "Service", "PodDisruptionBudget", "Role", "ConfigMap")
        objects = {name: it for name, it in ours(ns).items() if it["kind"] in kinds}
        objects.pop("ConfigMap/s-daemon", None)
        # Until it is repaired, an emptied object has none of these parts.
        parts = ("spec", "rules", "data")
        return {name: [it.get(part) for part in parts] for name, it in objects.items()}

    before = contents()
    ns.kubectl("set", "env", "deploy/s-a", "-c", "broker", "KYNOMESH_MAX_IN_FLIGHT=1")
    ns.kubectl("scale", "deploy/s-a", "deploy/s-daemon", "--replicas=0")
    ns.kubectl("label", "svc/s-a", "app.kubernetes.io/part-of-")
    ns.kubectl("delete", "pdb/s-a")
    ns.patch("svc/s-ingress", {"spec": {"selector": {"other": "pods"}}})
    ns.patch("svc/s-daemon", {"spec": {"ports": [{"name": "api", "port": 80}]}})
    ns.patch("ad/s-a", {"spec": {"rateLimit": {"maxInFlight": 1}}})
    ns.patch("role/s-daemon", {"rules": []})
    ns.patch("cm/s-ca", {"data": {"ca.crt": ""}})
    until("the repairs", lambda: contents() == before)


def test_an_object_that_is_not_ours_is_never_touched(ns):
    ns.kubectl("create", "service", "clusterip", "s-a", "--tcp=80")
    theirs = ns.get("svc/s-a")
    ns.apply(agent_set(sample("a")))
    until(
        "the status",
        lambda: "Service s-a exists and is not ours" in ns.status("as/s").get("message", ""),
    )
    assert ns.status("ad/s-a")["reason"] == "NameTaken"
    assert ns.get("svc/s-a") == theirs
    ns.kubectl("delete", "svc/s-a")
    ns.settle()


def test_an_invalid_edit_leaves_the_agents_alone_and_a_valid_one_keeps_the_count(ns):
    ns.run(sample("a", scale={"disabled": True}))
    ns.kubectl("scale", "ad/s-a", "--replicas=2")
    ns.settle("ad/s-a")
    pods = ns.pods("s-a")

    def edit(*others, **fields):
        ns.apply(agent_set(sample("a", **{"scale": {"disabled": True}} | fields), *others))

    with pytest.raises(AssertionError, match=r"spec.agents\[0\].scale.min.*is above max"):
        edit(scale={"min": 3, "max": 2})
    with pytest.raises(AssertionError, match=r"spec.agents\[1\].name: daemon is reserved"):
        edit(sample("daemon"))
    edit(tolerations=[{"operator": "Maybe"}])
    until("the server's fault", lambda: "Maybe" in ns.status("as/s").get("message", ""))
    assert ns.status("as/s")["phase"] == "Failed"
    edit(scale={"min": 2, "max": 2, "scaleUpCooldownSeconds": 5})
    ns.settle()
    assert ns.pods("s-a") == pods and ns.get("ad/s-a")["spec"]["replicas"] == 2


def test_a_controller_can_be_confined_to_a_namespace(ns):
    uninstall()
    try:
        install("-k", DEPLOY / "namespaced")
        ns.apply(agent_set(sample("a"), name="ignored"))
        SYSTEM.run(sample("a"))
        assert ns.status("as/ignored") == {"observedGeneration": 0}
    finally:
        names = ["as/s", "role/kynomesh-controller", "rolebinding/kynomesh-controller"]
        SYSTEM.kubectl("delete", "--ignore-not-found", *names)
        install()
