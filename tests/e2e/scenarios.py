"""Long scenarios, which `make scenarios` runs. Each prints what it has measured."""

import json
import os
import time

import pytest
from cluster import DEPLOY, PYTHON_IMAGE, agent_set, install, run, sample, stock, until

from tasks import Tasks, Tasks03

CONVERSATIONS = 100


def leaving(ns):
    pods = ns.get("pods", "-l", "app.kubernetes.io/name=s-a")["items"]
    return {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" in pod["metadata"]}


def scale_down(ns):
    ns.kubectl("scale", "ad/s-a", "--replicas=1")
    return 3


def rollout(ns):
    ns.run(stock("2"))
    return 4


def eviction(ns):
    ns.evict(min(ns.pods("s-a")))
    return 1


@pytest.mark.parametrize("change", [scale_down, rollout, eviction])
def test_every_waiting_conversation_is_continued_and_then_its_pod_goes(ns, change):
    ns.run(stock("1"))
    ns.kubectl("scale", "ad/s-a", "--replicas=4")
    until("four replicas", lambda: ns.status("ad/s-a")["readyReplicas"] == 4)
    with ns.conversations("http://s-a:8490/rpc", CONVERSATIONS):
        live = [ns.metric(pod, "broker_live_conversations") for pod in ns.pods("s-a")]
        assert sum(live) == CONVERSATIONS and all(live), live
        count = change(ns)
        until("pods to be told to go", lambda: len(leaving(ns)) == count)
        old = leaving(ns)
        # Longer than a pod that only drains would stay.
        time.sleep(20)
        assert leaving(ns) == old
        began = time.monotonic()
    ended = time.monotonic()
    ns.replaced("s-a", old)
    print(f"continued in {ended - began:.1f} s; pods gone {time.monotonic() - ended:.1f} s later")
    assert time.monotonic() - ended < 15


def test_deleting_a_set_does_not_wait_out_the_hold(ns):
    ns.run(sample("a", scale={"min": 2, "max": 2}))
    with ns.calling("converse", "http://s-a:8490/a2a/jsonrpc", 10):
        began = time.monotonic()
        ns.kubectl("delete", "as/s")
        until("the pods to go", lambda: not ns.pods("s-a"))
        print(f"pods gone {time.monotonic() - began:.1f} s after the set")


def test_an_agent_with_no_handler_for_sigterm_does_not_wait_out_the_hold(ns):
    def relay(version):
        env = [{"name": "BINDING", "value": "JSONRPC"}, {"name": "ABOUT", "value": version}]
        command = ["python", "/programs/relay.py"]
        return sample("a", container={"image": PYTHON_IMAGE, "command": command, "env": env})

    ns.run(relay("1"))
    old = ns.pods("s-a")
    ns.run(relay("2"))
    began = time.monotonic()
    ns.replaced("s-a", old)
    print(f"pod gone {time.monotonic() - began:.1f} s after its replacement was ready")
    assert time.monotonic() - began < 30


def test_one_shot_calls_do_not_hold_up_a_scale_down(ns):
    ns.run(stock("1"))
    ns.kubectl("scale", "ad/s-a", "--replicas=4")
    until("four replicas", lambda: ns.status("ad/s-a")["readyReplicas"] == 4)
    with ns.no_call_fails("s-a", 2, ["stock_on_a_new_connection"]):
        for pod in ns.pods("s-a"):
            until("its calls", lambda pod=pod: ns.metric(pod, "broker_requests_total") > 10)
        began = time.monotonic()
        scale_down(ns)
        until("three pods to go", lambda: len(ns.pods("s-a")) == 1)
        seconds = time.monotonic() - began
    print(f"pods gone {seconds:.1f} s after the scale-down")
    # A single live conversation would keep its pod for a minute at least.
    assert seconds < 60


@pytest.mark.parametrize("sdk", [Tasks, Tasks03])
def test_a_thousand_tasks_outlive_a_scale_down_a_rollout_a_sleep_and_the_journals_restart(ns, sdk):
    tasks = sdk(ns)

    def journal_is_ready():
        ns.kubectl("rollout", "status", "deploy/s--journal", "--timeout=3m")

    def restart_journal():
        ns.kubectl("delete", "pod", *ns.pods("s--journal"))

    ns.run(tasks.agent("1"))
    assert "journal" not in ns.get("as/s")["spec"]
    ns.kubectl("scale", "ad/s-a", "--replicas=4")
    until("four replicas", lambda: ns.status("ad/s-a")["readyReplicas"] == 4)
    journal_is_ready()
    assert len(tasks.finish(250)) == 4
    scale_down(ns)
    until("three pods to go", lambda: len(ns.pods("s-a")) == 1)
    tasks.assert_all_read_as_answered()

    old = {*tasks.finish(250)}
    ns.run(tasks.agent("2"))
    ns.replaced("s-a", old)
    tasks.assert_all_read_as_answered()

    # These begin while the journal is down.
    restart_journal()
    tasks.finish(250)
    journal_is_ready()
    tasks.finish(250)
    ns.apply(agent_set(tasks.agent("2", scale={"min": 0, "max": 1, "idleSeconds": 2})))
    until("no pod", lambda: not ns.pods("s-a"))
    with ns.watching("ad/s-a", "{.spec.replicas}", counts := []):
        tasks.assert_all_read_as_answered()
        restart_journal()
        journal_is_ready()
        one = [min(tasks.answered)]
        until("the activator to reach it", lambda: "error" not in tasks.get(one)[one[0]])
        tasks.assert_all_read_as_answered()
        # Longer than the daemon takes to wake an agent.
        time.sleep(5)
    assert set(counts) == {"0"} and not ns.pods("s-a") and len(tasks.answered) == 1000


def start_postgres(ns):
    """Runs a database, whose URL is then in the Secret `db`."""
    script = """
        /postgres/bin/initdb -N /tmp/data && echo host all all all trust >> /tmp/data/pg_hba.conf &&
        exec /postgres/bin/postgres -D /tmp/data -h '*' -k /tmp -c dynamic_shared_memory_type=mmap
    """
    container = {"name": "db", "image": "kynomesh-postgres:dev", "command": ["sh", "-c", script]}
    container["readinessProbe"] = {"tcpSocket": {"port": 5432}, "periodSeconds": 1}
    spec = {"containers": [container], "securityContext": {"runAsUser": 999}}
    metadata = {"name": "db", "labels": {"app": "db"}}
    ns.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    ns.kubectl("expose", "pod/db", "--port=5432")
    url = "postgres://postgres@db/postgres?sslmode=disable"
    ns.kubectl("create", "secret", "generic", "db", f"--from-literal=url={url}")
    ns.kubectl("wait", "--for=condition=Ready", "pod/db", "--timeout=3m")


def test_with_postgres_tasks_outlive_the_journals_pods_and_the_set(ns):
    tasks = Tasks(ns)

    def run_set():
        ns.run(tasks.agent(), journal={"postgres": {"secretName": "db"}, "replicas": 2})
        ns.kubectl("rollout", "status", "deploy/s--journal", "--timeout=3m")

    start_postgres(ns)
    run_set()
    assert len(ns.pods("s--journal")) == 2 and not ns.get("pvc/s--journal")
    tasks.finish(30)
    ns.kubectl("delete", "pod", *ns.pods("s-a"))
    ns.kubectl("delete", "as/s")
    until("the pods to go", lambda: not ns.pods("s-a") and not ns.pods("s--journal"))
    run_set()
    tasks.assert_all_read_as_answered()


def test_an_upgrade_under_load_fails_no_call_passes_no_cap_and_loses_no_conversation(ns):
    released = run("git", "-C", DEPLOY, "show", f"{os.environ['RELEASE']}:deploy/install.yaml")
    install("-f", "-", stdin=released.replace("kynomesh:dev", "kynomesh:released"))
    three = {"min": 3, "max": 3}
    busy = sample("b", "--work-time=700ms", scale=three)
    capped = sample("c", "--work-time=2s", scale=three, rateLimit={"maxInFlight": 4})
    # The first is the entry, so that the others call nobody.
    agents, security = [sample("entry"), stock(), busy, capped], {"topology": "Audit"}
    # The released CRD has no `holdIdle`.
    ns.run(*(it | {"conversations": {}} for it in agents), security=security)
    old = {name: ns.pods(name) for name in ["s-a", "s-b", "s-c", "s-daemon"]}
    assert "kynomesh:released" in json.dumps(ns.get(f"pod/{min(old['s-c'])}"))
    with ns.no_call_fails("s-b"), ns.calling("overlap", "s-c", 8, 2) as overload:
        with ns.conversations("http://s-a:8490/rpc", CONVERSATIONS):
            install()
            ns.apply(agent_set(*agents, security=security))
            until("the old replica to retire", lambda: leaving(ns) == old["s-a"])
            pod = min(ns.pods("s-a") - old["s-a"])
            ns.kubectl("wait", "--for=condition=Ready", f"pod/{pod}", "--timeout=3m")
        for name, pods in old.items():
            ns.replaced(name, pods)
    print(overload)
    assert set(overload["statuses"]) == {"200", "429"} and overload["peak"] == 4
