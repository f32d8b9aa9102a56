"""Long scenarios of rollouts, which `make scenarios` runs. Each prints what it has measured."""

import contextlib
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from cluster import KUBECTL, SEND, agent_set, run, until
from controller import restart
from trials import (
    BAD_VERSIONS,
    WORK,
    rollout,
    staying,
    ten_callers,
    until_busy,
    until_phase,
    until_rolled_out_is,
    version,
)

FAILING = BAD_VERSIONS["tasks"]
GOOD = [WORK, "--name=second"]
ENDLESS_STEP = {"canary": {"steps": [{"percent": 20, "seconds": 3600}]}}
NO_DAEMON = {"daemon": {"nodeSelector": {"no": "such"}}}


@contextlib.contextmanager
def busy(ns, replicas=1, **fields):
    """Runs a good version under ten callers. Yields its pods, and the callers' tally."""
    ns.run(version(WORK, replicas=replicas, **fields))
    with ten_callers(ns) as tally:
        until_busy(ns)
        yield ns.pods("s-a"), tally
    print(tally)


def assert_stays(what, holds, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        assert holds(), what
        time.sleep(0.5)


def assert_ordered(ns, action, words):
    code, said = rollout(ns, action)
    assert code == 0 and words in said, said


@pytest.mark.parametrize(
    ("replicas", "names"),
    [(1, [*BAD_VERSIONS]), (8, [*BAD_VERSIONS][:3]), (8, [*BAD_VERSIONS][3:])],
    ids=["one", "eight", "eight-more"],
)
def test_each_bad_version_is_rolled_back(ns, replicas, names):
    """Each has a set of its own, and they all roll out at once."""

    def roll_out(name):
        is_kept = ([*BAD_VERSIONS].index(name) + replicas) % 2
        connections, good = "kept" if is_kept else "new", ns.pods(f"{name}-a")
        with ten_callers(ns, name, connections, "streams" if name == "stream" else "both") as tally:
            until_busy(ns, name)
            began = time.monotonic()
            bad = version(*BAD_VERSIONS[name], replicas=replicas, conversations={})
            ns.apply(agent_set(bad, name=name))
            ns.kubectl(
                "wait",
                "--for=jsonpath={.status.rollout.phase}=RolledBack",
                f"ad/{name}-a",
                "--timeout=3m",
            )
            seconds = time.monotonic() - began
            time.sleep(max(0, 120 - seconds))
        share, reason = (
            tally["failed"] / tally["calls"],
            until_phase(ns, "RolledBack", name)["reason"],
        )
        print(
            f"{name}, {connections}: rolled back after {seconds:.1f} s; {tally}, {share:.2%}; {reason}"
        )
        return seconds < 60 and share < 0.05 and staying(ns, name) == good

    for name in names:
        ns.run(version(WORK, replicas=replicas, conversations={}), name=name)
    ns.caller()
    with ThreadPoolExecutor(len(names)) as pool:
        assert dict(zip(names, pool.map(roll_out, names), strict=True)) == dict.fromkeys(
            names, True
        )


def test_a_good_version_passes_with_default_settings(ns):
    with busy(ns, 2) as (old, tally):
        ns.apply(agent_set(version(*GOOD, replicas=2)))
        until_phase(ns, "Observing")
        assert_stays("the old pods", lambda: old < staying(ns), 20)
        code, said = rollout(ns, "status", "--watch")
        assert code == 0 and "has passed" in said, said
        ns.replaced("s-a", old)
    assert not tally["failed"]
    ns.kubectl("wait", "--for=condition=RolledOut", "ad/s-a")


def test_a_canary_takes_its_steps_with_the_pods_that_each_needs(ns):
    steps = [{"percent": 10, "seconds": 25}, {"percent": 50, "seconds": 25}]
    fields = {"updateStrategy": {"canary": {"steps": steps}}}
    with busy(ns, 4, **fields) as (old, tally):
        ns.apply(agent_set(version(*GOOD, replicas=4, **fields)))
        for step, percent, surge in [(1, 10, 1), (2, 50, 2)]:

            def with_figures(step=step):
                trial = until_phase(ns, "Observing", step=step)
                return trial["old"]["calls"] + trial["new"]["calls"] >= 150 and trial

            trial = until("the step's figures", with_figures)
            share = trial["new"]["calls"] / (trial["old"]["calls"] + trial["new"]["calls"])
            print(rollout(ns, "status")[1])
            assert trial["percent"] == percent and abs(100 * share - percent) < percent / 3
            assert old < staying(ns) and len(staying(ns)) == 4 + surge
        ns.replaced("s-a", old)
    assert not tally["failed"] and len(staying(ns)) == 4


def test_an_operator_aborts_and_then_promotes_and_a_viewer_may_do_neither(ns, tmp_path):
    ns.kubectl(
        "create", "rolebinding", "view", "--clusterrole=view", f"--serviceaccount={ns.name}:default"
    )
    with busy(ns, updateStrategy=ENDLESS_STEP) as (old, tally):
        assert "nothing to abort" in rollout(ns, "abort")[1]
        second = version(*GOOD, updateStrategy=ENDLESS_STEP)
        ns.apply(agent_set(second))
        until_phase(ns, "Observing")

        config = json.loads(run(*KUBECTL, "config", "view", "--minify", "--flatten", "-o=json"))
        config["users"][0]["user"] = {"token": ns.kubectl("create", "token", "default").strip()}
        (tmp_path / "viewer").write_text(json.dumps(config))
        viewer = os.environ | {"KUBECONFIG": str(tmp_path / "viewer")}
        assert rollout(ns, "status", env=viewer)[0] == 4
        code, said = rollout(ns, "promote", env=viewer)
        assert code == 1 and "cannot patch" in said, said

        assert_ordered(ns, "abort", "is rolled back")
        until("the new pod to go", lambda: ns.pods("s-a") == old)
        # The set's controller writes the AgentDeploy again, and has to leave the order there.
        ns.apply(agent_set(second | {"scale": {"min": 1, "max": 2}}))
        until("the edit", lambda: ns.get("ad/s-a")["spec"]["scale"]["max"] == 2)
        order = ns.get("ad/s-a")["metadata"]["annotations"]["kynomesh.kyno.sh/rollout"]
        assert order.startswith("abort ") and rollout(ns, "status")[0] == 3

        assert_ordered(ns, "promote", "is promoted")
        assert rollout(ns, "status", "--watch")[0] == 0
        ns.replaced("s-a", old)

        # That order binds no later edit.
        ns.apply(agent_set(version(WORK, "--name=third", updateStrategy=ENDLESS_STEP)))
        until_phase(ns, "Observing")
    assert not tally["failed"]


def test_a_rollout_waits_while_the_daemon_is_down_and_an_order_stands(ns):
    def stop_daemon(agent):
        ns.apply(agent_set(agent, templates=NO_DAEMON))
        until("no daemon", lambda: not ns.status("deploy/s-daemon").get("readyReplicas"))

    with busy(ns, 2) as (old, tally):
        new = version(*GOOD, replicas=2, updateStrategy=ENDLESS_STEP)
        stop_daemon(version(WORK, replicas=2))
        ns.apply(agent_set(new, templates=NO_DAEMON))
        until("the wait", lambda: "waiting for the set's daemon" in ns.status("ad/s-a")["message"])
        assert ns.pods("s-a") == old

        ns.apply(agent_set(new))
        until_phase(ns, "Observing")
        stop_daemon(new)
        assert_stays("the old pods", lambda: old <= staying(ns), 50)
        code, said = rollout(ns, "status")
        print(said, ns.status("ad/s-a")["conditions"])
        assert code == 4 and "daemon" in said, said
        code, said = rollout(ns, "abort", "--timeout=2s")
        assert code == 1 and "has not answered" in said, said

        ns.apply(agent_set(new))
        until_phase(ns, "RolledBack")
        until("the new pod to go", lambda: ns.pods("s-a") == old)
    assert not tally["failed"]


def test_with_no_surge_there_is_never_an_extra_pod_and_a_bad_version_is_undone(ns):
    fields = {"updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}
    with busy(ns, 3, **fields) as (old, _):
        with ns.watching("deploy/s-a", "{.status.replicas}", counts := []):
            ns.apply(agent_set(version(*FAILING, replicas=3, **fields)))
            until_phase(ns, "RolledBack")
            until("three good pods", lambda: len(good_pods(ns)) == 3 == len(staying(ns)))
        assert max(map(int, counts)) == 3 and len(old & staying(ns)) == 2, counts


def good_pods(ns):
    """Those that are ready, and do not fail their tasks."""
    pods = ns.get("pods", "-l", "app.kubernetes.io/name=s-a")["items"]
    good = [it for it in pods if FAILING[-1] not in json.dumps(it["spec"])]
    ready = [it for it in good if all(c["ready"] for c in it["status"]["containerStatuses"])]
    return {it["metadata"]["name"] for it in ready} & staying(ns)


def test_a_rollback_outlasts_the_controller_and_the_daemon_and_new_pods_are_good(ns):
    with busy(ns) as (old, _):
        ns.apply(agent_set(version(*FAILING)))
        until_phase(ns, "RolledBack")
        until("the bad pod to go", lambda: ns.pods("s-a") == old)
    with ten_callers(ns) as tally:
        restart()
        ns.kubectl("delete", "pod", *ns.pods("s-daemon"))
        ns.kubectl("rollout", "status", "deploy/s-daemon", "--timeout=3m")
        assert_stays("the good pod alone", lambda: ns.pods("s-a") == old, 40)
        until_rolled_out_is(ns, "False", "RolledBack")
        assert ns.status("ad/s-a")["verdict"]["state"] == "RolledBack"

        ns.apply(agent_set(version(*FAILING, replicas=2)))
        until("a second good pod", lambda: len(good_pods(ns)) == 2)
        assert ns.pods("s-a") == good_pods(ns) > old
    assert not tally["failed"], tally


def test_a_scale_up_during_a_trial_adds_good_pods_and_the_trial_goes_on(ns):
    with busy(ns, 2, updateStrategy=ENDLESS_STEP) as (old, tally):
        ns.apply(agent_set(version(*GOOD, replicas=2, updateStrategy=ENDLESS_STEP)))
        revision = until_phase(ns, "Observing")["revision"]
        ns.apply(agent_set(version(*GOOD, replicas=5, updateStrategy=ENDLESS_STEP)))
        until("five pods and the trial's", lambda: ns.status("ad/s-a")["readyReplicas"] >= 6)
        time.sleep(12)
        trial = until_phase(ns, "Observing")
        print(rollout(ns, "status")[1])
        assert trial["revision"] == revision and trial["percent"] == 20 and old < staying(ns)

        assert_ordered(ns, "abort", "is rolled back")
        until("five pods", lambda: len(ns.pods("s-a")) == 5 == ns.status("ad/s-a")["readyReplicas"])
        assert old < staying(ns) and GOOD[-1] not in json.dumps(ns.get("pods")["items"])
    assert not tally["failed"]


def test_a_rollback_keeps_the_security_that_came_with_the_bad_version(ns):
    ns.kubectl("create", "secret", "generic", "keys", "--from-literal=alice=alices-key")
    security = {"callers": {"apiKeys": {"secretName": "keys"}}}
    ns.run(version(WORK))
    old = ns.pods("s-a")
    ns.reach("s-a")
    with ns.calling("callers", "s-a:8490", "kept", "both", "alices-key"):
        until_busy(ns)
        ns.apply(agent_set(version(*FAILING), security=security))
        until_phase(ns, "RolledBack")
        # The old pod asks for no key, so it has to go too.
        ns.replaced("s-a", old)
        until("one good pod", lambda: ns.pods("s-a") == good_pods(ns))
    with ns.forwarded("svc/s-a") as host:

        def send(**headers):
            url = f"http://{host}/a2a/rest/message:send"
            return httpx.post(url, json=SEND, headers={"A2A-Version": "1.0"} | headers)

        assert send().status_code == 401
        assert "TASK_STATE_COMPLETED" in send(authorization="Bearer alices-key").text
    until_rolled_out_is(ns, "False", "RolledBack")
