"""An agent's trial: bad versions, callers, and what the status and `kynomesh rollout` say."""

import os
import subprocess

from cluster import sample, until

WORK = "--work-time=500ms"
BAD_VERSIONS = {
    "tasks": [WORK, "--failure-percentage=100"],
    "server": [WORK, "--fault=server-error"],
    "stream": [WORK, "--fault=stream-error"],
    "method": [WORK, "--fault=unknown-method"],
    "hang": [WORK, "--fault=hang"],
    "slow": ["--work-time=2500ms"],
}


def version(*args, replicas=1, **fields):
    """The agent `a`, with the default `updateStrategy` unless one is given."""
    return sample("a", *args, **{"scale": {"min": replicas, "max": replicas}} | fields)


def ten_callers(ns, name="s", connections="kept", styles="both"):
    ns.reach(f"{name}-a")
    return ns.calling("callers", f"{name}-a:8490", connections, styles)


def until_busy(ns, name="s"):
    """An agent that has had no calls gets no trial."""
    pods = ns.pods(f"{name}-a")
    until("calls", lambda: sum(ns.metric(it, "broker_requests_total") for it in pods) >= 20)


def staying(ns, name="s"):
    """The agent's pods that are not being deleted."""
    pods = ns.get("pods", "-l", f"app.kubernetes.io/name={name}-a")["items"]
    return {it["metadata"]["name"] for it in pods if "deletionTimestamp" not in it["metadata"]}


def until_phase(ns, phase, name="s", step=None):
    """Returns the trial of the present candidate."""

    def find():
        status = ns.status(f"ad/{name}-a")
        trial = status["rollout"]
        is_present = trial["revision"] == status["candidate"]["revision"]
        return is_present and trial["phase"] == phase and step in (None, trial["step"]) and trial

    return until(f"the phase {phase}", find)


def until_rolled_out_is(ns, status, reason):
    def find():
        wanted = {"type": "RolledOut", "status": status, "reason": reason}
        conditions = ns.status("ad/s-a")["conditions"]
        return next((it for it in conditions if wanted.items() <= it.items()), None)

    return until(f"RolledOut to be {reason}", find)


def rollout(ns, action, *flags, env=None):
    """Returns the exit code of `kynomesh rollout`, and all that it has printed."""
    place = [f"--kube-context={os.environ['E2E_CONTEXT']}", f"--namespace={ns.name}"]
    command = [os.environ["KYNOMESH"], "rollout", action, "a", *place, *flags]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=env, check=False
    )
    return done.returncode, done.stdout + done.stderr
