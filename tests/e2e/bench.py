"""The controller's time to converge and its memory, at 20 and at 200 sets of two agents.

The pods stay Pending. Converged means that every set and agent has all of its objects, and a status
that says so.
"""

import contextlib
import json
import os
import time
from pathlib import Path

from cluster import Namespace, agent_set, install, kubectl, sample
from controller import configure, leader, leaders_metric

NOWHERE = {"nodeSelector": {"kynomesh.kyno.sh/nowhere": "true"}}
# The claim of a pod that stays Pending is never bound, so such a set would not converge.
NO_JOURNAL = {"enabled": False}


def converged(ns: Namespace, sets: int) -> bool:
    def count(kind: str, field: str) -> int:
        return len(ns.kubectl("get", kind, "-o", f"jsonpath={{.items[*].{field}}}").split())

    return count("pdb", "metadata.name") == 2 * sets == count("ad", "status.updateHash") and (
        count("deploy", "metadata.name") == 3 * sets and count("as", "status.phase") == sets
    )


def leaders_cpu_seconds() -> float:
    """The metric has only whole seconds, so this reads the leader's process on this machine."""
    variable = f"HOSTNAME={leader()}".encode()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if variable in (process / "environ").read_bytes().split(b"\0"):
                user, system = (process / "stat").read_text().rsplit(")", 1)[1].split()[11:13]
                return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    raise AssertionError("the leader does not run on this machine")


def measure(sets: int) -> None:
    ns = Namespace(f"bench-{sets}")
    kubectl("create", "namespace", ns.name)
    # The rate limit would otherwise be all that is measured.
    configure(clientConnection={"qps": 1000, "burst": 1000})
    templates = {"agent": NOWHERE, "daemon": NOWHERE}
    items = [
        agent_set(sample("a"), sample("b"), name=f"s{n}", templates=templates, journal=NO_JOURNAL)
        for n in range(sets)
    ]
    began, peak = time.monotonic(), 0.0
    ns.kubectl(
        "create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    )
    while not converged(ns, sets):
        assert time.monotonic() - began < 900, "it has not converged"
        time.sleep(sets / 50)
    seconds = time.monotonic() - began
    # Kubernetes makes the pods at its own pace, and the controller keeps a record of each.
    while len(ns.kubectl("get", "pods", "-o", "name").split()) < 3 * sets:
        assert time.monotonic() - began < 900, "there are too few pods"
        peak = max(peak, leaders_metric("process_resident_memory_bytes"))
        time.sleep(2)
    peak = max(peak, leaders_metric("process_resident_memory_bytes"))
    cpu = leaders_cpu_seconds()
    reconciles = leaders_metric("controller_reconciles_total")
    figures = f"{seconds:.0f} s | {cpu:.2f} s | {peak / 2**20:.0f} MiB | {reconciles / sets:.1f}"
    print(f"| {sets} | {figures} |", flush=True)
    kubectl("delete", "namespace", ns.name, f"--wait={sets < 100}")


install()
print("| Sets | Time to converge | Controller's CPU | Controller's RSS | Reconciles a set |")
print("|---|---|---|---|---|")
for count in (20, 200):
    measure(count)
