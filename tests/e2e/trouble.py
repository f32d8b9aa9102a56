"""Long scenarios of trouble, which `make scenarios` runs. Each prints what it has measured."""

import json
import os
import subprocess
import time

import pytest
from cluster import PYTHON_IMAGE, agent_set, run, sample, until
from trials import (
    BAD_VERSIONS,
    WORK,
    staying,
    ten_callers,
    until_busy,
    until_rolled_out_is,
    version,
)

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
    [condition] = [it for it in ns.status("ad/s-a")["conditions"] if it["type"] == "Healthy"]
    assert (condition["status"], condition["reason"].lower()) == ("False", verdict)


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
def test_with_no_rollback_a_failing_version_is_halted_until_the_old_spec_is_back(ns, count):
    fields = {"replicas": count, "updateStrategy": {"halt": {"rollback": False}}}
    ns.run(version(WORK, **fields))
    old = ns.pods("s-a")
    with ten_callers(ns) as tally:
        until_busy(ns)
        began = time.monotonic()
        ns.apply(agent_set(version(*BAD_VERSIONS["tasks"], **fields)))
        halted = until_rolled_out_is(ns, "False", "Halted")
        print(f"halted after {time.monotonic() - began:.1f} s: {halted['message']}")
        # The halt has to outlast the daemon that has decided it.
        ns.kubectl("delete", "pod", "-l", "app.kubernetes.io/component=daemon")
        time.sleep(max(0, began + 60 - time.monotonic()))
    print(f"{tally['failed']} of {tally['calls']} calls failed in that minute")
    assert tally["failed"] < tally["calls"] / 20
    assert len(ns.pods("s-a")) == count + 1 and old < staying(ns)
    assert "is halted" in json.dumps(ns.get("events", "--field-selector=type=Warning"))

    ns.run(version(WORK, **fields))
    ns.kubectl("wait", "--for=condition=Healthy", "ad/s-a", "--timeout=3m")
    until(
        "the new pod to go", lambda: ns.pods("s-a") == old and "halted" not in ns.status("ad/s-a")
    )
