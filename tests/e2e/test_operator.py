"""`kynomesh tasks` and `kynomesh dashboard`, which reach a set through a port-forward of their own."""

import json
import os
import subprocess

import httpx
from cluster import KUBECTL, run, until

from tasks import Tasks


def command(ns, *args):
    place = [f"--kube-context={os.environ['E2E_CONTEXT']}", f"--namespace={ns.name}"]
    return [os.environ["KYNOMESH"], *args, *place]


def test_only_who_may_read_the_operators_secret_sees_and_cancels_tasks(ns, tmp_path):
    tasks = Tasks(ns)
    ns.run(tasks.agent(), maxHops=4, journal={"deduplicate": ["idempotencyKey"]})
    ns.kubectl("rollout", "status", "deploy/s--journal", "--timeout=3m")
    [done], [running] = tasks.send(["hello"], ["blocking"]), tasks.send(["wait"], ["non-blocking"])

    def listed():
        return [it["id"] for it in json.loads(run(*command(ns, "tasks", "list", "--json")))]

    until("both tasks", lambda: listed() == [running, done])
    assert "hello" in run(*command(ns, "tasks", "show", done))
    assert "canceled" in run(*command(ns, "tasks", "cancel", running))
    assert tasks.get([running])[running]["status"]["state"] == "TASK_STATE_CANCELED"

    with subprocess.Popen(command(ns, "dashboard"), stdout=subprocess.PIPE, text=True) as served:
        try:
            url, token = served.stdout.readline().strip().split("#token=")
            assert "<h1>Tasks" in httpx.get(f"{url}tasks.html").text
            assert httpx.get(f"{url}api/v1/agentdeploys").json()["set"] == "s"
            assert httpx.get(f"{url}api/v1/tasks").status_code == 401
            page = httpx.get(f"{url}api/v1/tasks", headers={"authorization": f"Bearer {token}"})
            assert [it["id"] for it in page.json()["tasks"]] == [running, done]
        finally:
            served.kill()

    account = f"--serviceaccount={ns.name}:default"
    ns.kubectl("create", "rolebinding", "view", "--clusterrole=view", account)
    config = json.loads(run(*KUBECTL, "config", "view", "--minify", "--flatten", "-o=json"))
    config["users"][0]["user"] = {"token": ns.kubectl("create", "token", "default").strip()}
    (tmp_path / "viewer").write_text(json.dumps(config))
    viewer = os.environ | {"KUBECONFIG": str(tmp_path / "viewer")}

    def as_viewer():
        listing = command(ns, "tasks", "list")
        return subprocess.run(listing, env=viewer, capture_output=True, text=True, check=False)

    until("the refusal", lambda: "cannot read the operator's certificate" in as_viewer().stderr)
