"""Agents that go to zero replicas."""

import time

import pytest
from cluster import agent_set, sample, stock, until

SLEEPS = {"scale": {"min": 0, "max": 1, "idleSeconds": 2}}
# Seconds from the daemon's decision to the next calls. The Services change within the first, and
# the last pod closes its connections after six.
DELAYS = [0, 0.1, 0.3, 1, 3, 5.8, 6.2, 6.6, 7.2, 10]


def slices(ns):
    return ns.get("endpointslices", "-l", "app.kubernetes.io/component=activator").get("items", [])


def addresses(ns):
    return {end["addresses"][0] for it in slices(ns) for end in it.get("endpoints") or []}


def until_asleep(ns, *agents):
    until("no pod", lambda: not any(ns.pods(f"s-{agent}") for agent in agents))
    ns.settle()
    assert ns.status("as/s")["phase"] == "Running"


def cycle(ns, delays):
    """Each cycle has calls from some time after the decision to sleep until the activator is out."""
    ns.run(stock(**SLEEPS))
    # Each later pod is woken by a call, so the time to its first call can be measured.
    until_asleep(ns, "a")
    with ns.talking_to("on_cue", "s-ingress") as (caller, tally):

        def cue(line):
            print(line, file=caller.stdin, flush=True)

        for delay in delays:
            ns.kubectl("wait", "--for=jsonpath={.spec.replicas}=0", "ad/s-a", "--timeout=3m")
            time.sleep(delay)
            cue("go")
            until("the agent to wake", lambda: ns.get("ad/s-a")["spec"]["replicas"])
            until("the activator to leave", lambda: not slices(ns))
            time.sleep(1)
            cue("rest")
            assert caller.stdout.readline() == "resting\n"
    print(tally)
    assert {it.split(": ", 1)[1] for it in tally["calls"]} == {"ok, runs: 1"}, tally
    assert len(tally["calls"]) == 4 and len(tally["first_calls"]) >= len(delays), tally


def test_no_call_fails_or_runs_twice_while_an_agent_goes_to_sleep_and_wakes(ns):
    cycle(ns, [0, 0])


@pytest.mark.long
def test_twenty_cycles_with_calls_at_each_step_of_the_switch(ns):
    cycle(ns, [0, *DELAYS * 2])


@pytest.mark.long
def test_an_agent_with_a_conversation_that_waits_for_input_does_not_sleep(ns):
    ns.run(stock(**SLEEPS))
    until_asleep(ns, "a")
    with ns.conversations("http://s-a:8490/rpc", 1):
        until("the activator to be out", lambda: not slices(ns))
        pods = ns.pods("s-a")
        time.sleep(15)
        assert ns.get("ad/s-a")["spec"]["replicas"] == 1 and ns.pods("s-a") == pods


@pytest.mark.long
def test_a_sleeping_chain_wakes_after_its_activator_or_its_daemon_is_killed(ns):
    agents = [sample(name, **SLEEPS) for name in "ab"]
    ns.run(*agents, pattern="Sequential", security={"topology": "Enforce"})
    for killed in ["s-activator", "s-daemon"]:
        until_asleep(ns, "a", "b")
        old = ns.pods(killed)
        ns.kubectl("delete", "pod", *old, "--force", "--grace-period=0")
        ns.replaced(killed, old)
        ns.kubectl("rollout", "status", f"deploy/{killed}", "--timeout=3m")
        activator = ns.get(f"pod/{min(ns.pods('s-activator'))}")["status"]["podIP"]
        until("the new address", lambda ip=activator: addresses(ns) == {ip})
        assert not ns.pods("s-a")
        with ns.no_call_fails("s-ingress"):
            until("both to wake", lambda: ns.pods("s-b"))


@pytest.mark.long
def test_sleepers_are_woken_if_the_activator_stays_down_and_when_min_is_raised(ns):
    ns.run(sample("a", **SLEEPS))
    until_asleep(ns, "a")
    nowhere = {"daemon": {"nodeSelector": {"no": "such"}}}
    ns.apply(agent_set(sample("a", **SLEEPS), templates=nowhere))
    ns.kubectl("delete", "pod", *ns.pods("s-activator"), "--force", "--grace-period=0")
    ns.kubectl("delete", "replicaset", "-l", "app.kubernetes.io/name=s-activator")
    until("a ready pod", lambda: ns.status("ad/s-a")["readyReplicas"] and not slices(ns))
    with ns.no_call_fails("s-ingress"):
        time.sleep(1)

    ns.run(sample("a", **SLEEPS))
    until_asleep(ns, "a")
    ns.apply(agent_set(sample("a")))
    with ns.no_call_fails("s-ingress"):
        until("the activator to go", lambda: not ns.pods("s-activator"))
