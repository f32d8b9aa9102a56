"""Installing with Helm, and the tutorial. `make scenarios` runs these."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cluster import (
    DEPLOY,
    KUBECTL,
    PYTHON_IMAGE,
    install,
    kubectl,
    run,
    sample,
    wait_for_controller,
)

HELM = [
    os.environ["HELM"],
    f"--kube-context={os.environ['E2E_CONTEXT']}",
    "--namespace=kynomesh-system",
]


@pytest.fixture
def empty_cluster():
    kubectl("delete", "--ignore-not-found", "-f", DEPLOY / "install.yaml")
    yield
    run(*HELM, "uninstall", "kynomesh", "--ignore-not-found", "--wait")
    install()


def test_helm_installs_upgrades_and_uninstalls_and_deletes_no_set(empty_cluster, ns):
    run(*HELM, "install", "kynomesh", DEPLOY, "--create-namespace", "--wait")
    ns.run(sample("a"))
    pods = ns.pods("s-a")

    run(
        *HELM,
        "upgrade",
        "kynomesh",
        DEPLOY,
        "--set=replicas=1,config.clientConnection.qps=70",
        "--wait",
    )
    wait_for_controller()
    ready = ["get", "deploy/kynomesh-controller", "-o=jsonpath={.status.readyReplicas}"]
    assert kubectl("-n", "kynomesh-system", *ready) == "1"
    ns.run(sample("a"), name="t")

    run(*HELM, "uninstall", "kynomesh", "--wait")
    assert kubectl("-n", "kynomesh-system", "get", "deploy", "-o=name") == ""
    assert len(ns.get("as")["items"]) == 2 and ns.pods("s-a") == pods
    run(*HELM, "install", "kynomesh", DEPLOY, "--wait")


def test_the_tutorials_commands_print_what_it_says(empty_cluster, tmp_path):
    """All but those of pip and Docker: the tests have their own environment and images."""
    text = (DEPLOY.parent / "docs/tutorial.md").read_text()
    blocks = [
        it
        for it in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
        if not re.search("^(pip|docker) ", it, re.MULTILINE)
    ]
    script = "\n".join(blocks).replace("registry.example.com/shouter:1", PYTHON_IMAGE)
    script = script.replace("registry.example.com/kynomesh:1", "kynomesh:dev")
    for folder in ["deploy", "examples"]:
        shutil.copytree(DEPLOY.parent / folder, tmp_path / folder)
    (tmp_path / "config").write_text(run(*KUBECTL, "config", "view", "--minify", "--flatten"))
    programs = [Path(it).parent for it in (sys.executable, os.environ["KYNOMESH"], HELM[0])]
    path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "KUBECONFIG": str(tmp_path / "config")}
    # A port-forward says nothing that the tutorial waits for, so a call is tried again.
    patient = 'kynomesh() { for _ in {1..60}; do command kynomesh "$@" && return; sleep 1; done; return 1; }'
    script = re.sub(r"(kynomesh up .*) &", r"command \1 2>../up.log &", script)
    wait = r"timeout 120 sh -c 'until grep -q \1 ../up.log; do sleep 0.2; done'"
    script = re.sub(r'# Wait for (".*")\.', wait, script)
    script = f"trap 'kill $(jobs -p)' ERR\n{patient}\n{script}"
    with open(tmp_path / "output", "w") as output:
        subprocess.run(
            ["bash", "-ec", script], cwd=tmp_path, env=env, stdout=output, timeout=500, check=True
        )
    promised = re.findall(r"# prints (.*)", text)
    printed = [it for it in (tmp_path / "output").read_text().splitlines() if it in promised]
    assert printed == promised and len(promised) == 3
