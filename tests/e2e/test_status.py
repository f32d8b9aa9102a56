"""Probes, and what the status says of agents that do not run."""

from cluster import PYTHON_IMAGE, agent_set, resource, sample, until

STRICT = {"initialDelaySeconds": 1, "periodSeconds": 1, "timeoutSeconds": 1, "failureThreshold": 5}


def shell(name, script, **container):
    program = {"image": PYTHON_IMAGE, "command": ["sh", "-c", script], "args": []}
    return sample(name, container=program | container)


def restarts(ns, pod):
    status = ns.status(f"pod/{pod}")
    containers = status["initContainerStatuses"] + status["containerStatuses"]
    return {it["name"]: it["restartCount"] for it in containers if it["restartCount"]}


def test_a_slow_start_is_no_failure_and_a_hung_agent_is_restarted_and_serves_again(ns):
    probes = {"livenessProbe": STRICT, "startupProbe": {"periodSeconds": 5, "failureThreshold": 6}}
    # The kubelet makes one dollar sign of two.
    script = "sleep 15; echo $$$$ > /tmp/pid; exec kynomesh sample-agent"
    ns.apply(agent_set(shell("a", script, **probes) | {"terminationGracePeriodSeconds": 4}))
    phases = []
    with ns.watching("as/s", "{.status.phase}", phases):
        ns.settle()
    assert set(phases) == {"Running"}
    [pod] = ns.pods("s-a")
    assert restarts(ns, pod) == {}

    # It then takes no notice of SIGTERM, and is killed without a wait for the hold.
    ns.kubectl("exec", pod, "--", "sh", "-c", "read pid < /tmp/pid; kill -STOP $pid")
    until("a restart", lambda: restarts(ns, pod))
    ns.kubectl("wait", "--for=condition=Ready", f"pod/{pod}", "--timeout=3m")
    ns.reach("s-a")
    with ns.no_call_fails("s-a"):
        until("calls", lambda: ns.metric(pod, 'broker_requests_total{transport="grpc"}'))
    assert restarts(ns, pod) == {"agent": 1}


def test_each_fault_shows_in_the_status_and_as_a_warning(ns):
    faults = [
        (
            sample("image", container={"image": "localhost:1/absent:1"}),
            "ImagePullBackOff",
            "absent:1",
        ),
        (sample("crash", "--no-such-flag"), "CrashLoopBackOff", "code 2"),
        (
            sample("huge", container={"resources": {"requests": {"cpu": 9999}}}),
            "Unschedulable",
            "cpu",
        ),
        (sample("deaf", "--port=7000"), "AgentNotListening", "port named a2a"),
        (sample("stranger", serviceAccountName="absent"), "FailedCreate", "absent"),
    ]
    ns.apply(agent_set(*[agent for agent, _, _ in faults]))
    for agent, reason, detail in faults:
        name = f"s-{agent['name']}"
        ns.kubectl("wait", "--for=create", f"ad/{name}")
        ns.kubectl(
            "wait", f"--for=jsonpath={{.status.reason}}={reason}", f"ad/{name}", "--timeout=3m"
        )
        status = ns.status(f"ad/{name}")
        assert status["phase"] == "Failed" and detail in status["message"]
        warning = f"--field-selector=type=Warning,involvedObject.name={name},reason={reason}"
        until("a warning", lambda warning=warning: ns.get("events", warning).get("items"))
        verdict = "Crashing" if reason == "CrashLoopBackOff" else "Failing"
        healthy = '{.status.conditions[?(@.type=="Healthy")].reason}'
        ns.kubectl("wait", f"--for=jsonpath={healthy}={verdict}", f"ad/{name}", "--timeout=3m")
        assert detail in ns.status(f"ad/{name}")["verdict"]["cause"]
    assert ns.status("as/s")["phase"] == "Failed"
    assert ns.get("pdb/s-huge")["spec"]["maxUnavailable"] == "100%"
    ns.run(sample("image"))
    assert ns.status("as/s")["phase"] == "Running"


def test_a_daemon_with_no_token_is_reported_and_the_agents_run(ns):
    ns.apply(agent_set(sample("a"), templates={"daemon": {"automountServiceAccountToken": False}}))
    ns.kubectl("wait", "--for=condition=AgentsHealthy", "as/s", "--timeout=3m")
    status = ns.status("as/s")
    assert status["phase"] == "Failed" and "no service account token" in status["message"]


def test_an_agent_with_no_set_runs_and_says_that_nothing_scales_it(ns):
    ns.apply(resource("AgentDeploy", "lone", sample("lone", replicas=2)))
    ns.settle("ad/lone")
    status = ns.status("ad/lone")
    assert status["readyReplicas"] == 2 and "nothing autoscales" in status["message"]
    assert len(ns.get("pods", "-l", status["selector"])["items"]) == 2
