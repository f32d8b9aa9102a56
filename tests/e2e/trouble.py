"""Long scenarios of trouble, which `make scenarios` runs. Each prints what it has measured."""

import json
import os
import subprocess
import time

import pytest
from cluster import PYTHON_IMAGE, agent_set, run, sample, until

KYNOMESH = os.environ["KYNOMESH"]
CHROMIUM = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
THREE = {"min": 3, "max": 3}


def assert_named_in_time(ns, cause_trouble, verdict, words):
    """In `status`, and then also on the page and in the condition."""
    with ns.forwarded("svc/s-daemon", 9432) as daemon:

        def check():
            command = [KYNOMESH, "status", "--check", f"--daemon={daemon}"]
            return subprocess.run(command, capture_output=True, text=True, check=False).stderr

        assert check() == ""
        began = time.monotonic()
        cause_trouble()
        said = until(words, lambda: f"is {verdict}: " in (it := check()) and words in it and it)
        seconds = time.monotonic() - began
        print(f"after {seconds:.1f} s: {said}")
        page = run(*CHROMIUM, "--dump-dom", "--virtual-time-budget=3000", f"http://{daemon}/")
    assert seconds < 15 and f'class="verdict">{verdict}<' in page and words in page
    condition = ns.status("ad/s-a")["conditions"][-1]
    assert (condition["type"], condition["status"]) == ("Healthy", "False")
    assert condition["reason"].lower() == verdict


@pytest.mark.parametrize(
    ("sick", "words"), [(1, "succeed on the other replicas"), (3, "calls failed")]
)
def test_failing_replicas_are_named(ns, sick, words):
    container = {
        "image": PYTHON_IMAGE,
        "command": ["python", "/programs/a2a_1.py"],
        "args": [],
        "ports": [{"name": "a2a", "containerPort": 8000}],
        "env": [{"name": "FAIL_IF_EXISTS", "value": "/tmp/sick"}],
    }
    ns.run(sample("a", container=container, scale=THREE))

    def make_sick():
        for pod in sorted(ns.pods("s-a"))[:sick]:
            ns.kubectl("exec", pod, "--", "sh", "-c", ": >/tmp/sick")

    with ns.load("s-a", 2, ["stock_on_a_new_connection"]):
        assert_named_in_time(ns, make_sick, "failing", words)


def test_a_command_that_exits_at_once_is_named(ns):
    ns.run(sample("a"))
    broken = agent_set(sample("a", "--no-such-flag"))
    assert_named_in_time(ns, lambda: ns.apply(broken), "crashing", "exited with code 2")


def test_refusals_are_named(ns):
    def capped(calls):
        return sample("a", "--work-time=1s", scale={"max": 1}, rateLimit={"maxInFlight": calls})

    ns.run(capped(100))
    with ns.load("s-a", 5):
        assert_named_in_time(ns, lambda: ns.apply(agent_set(capped(2))), "refusing", "were refused")


@pytest.mark.parametrize("count", [1, 3])
def test_a_failing_rollout_halts_until_the_old_spec_is_back(ns, count):
    def version(*args):
        halt = {"maxFailurePercentage": 10, "minCalls": 20}
        scale = {"min": count, "max": count}
        return sample("a", "--work-time=300ms", *args, scale=scale, updateStrategy={"halt": halt})

    ns.run(version())
    old = ns.pods("s-a")
    with ns.load("s-a", 10) as tally:
        began = time.monotonic()
        ns.apply(agent_set(version("--failure-percentage=100")))
        until("the halt", lambda: ns.status("ad/s-a").get("reason") == "RolloutHalted")
        print(f"halted after {time.monotonic() - began:.1f} s: {ns.status('ad/s-a')['message']}")
        # The halt has to outlast the daemon that has decided it.
        ns.kubectl("delete", "pod", "-l", "app.kubernetes.io/component=daemon")
        time.sleep(max(0, began + 60 - time.monotonic()))
    calls = sum(tally.values())
    failed = sum(count for outcome, count in tally.items() if not outcome.endswith(": ok"))
    print(f"{failed} of {calls} calls failed in that minute")
    assert failed < calls / 5
    assert len(ns.pods("s-a")) == count + 1 and old < ns.pods("s-a")
    assert "RolloutHalted" in json.dumps(ns.get("events", "--field-selector=type=Warning"))

    ns.run(version())
    ns.kubectl("wait", "--for=condition=Healthy", "ad/s-a", "--timeout=3m")
    until(
        "the new pod to go", lambda: ns.pods("s-a") == old and "halted" not in ns.status("ad/s-a")
    )
