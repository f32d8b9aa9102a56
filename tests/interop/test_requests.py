"""One request across stock agents of a2a-sdk, ADK and LangGraph. `-rP` shows what was measured."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from harness import KYNOMESH, until
from operated_set import OperatedSet

AGENTS = Path(__file__).parent / "agents"
TRACED = {f"OTEL_{it}_EXPORTER": "none" for it in ["TRACES", "METRICS", "LOGS"]}
# It follows from the graph's name.
GRAPH_PATH = "/a2a/94b858f7-2b19-518e-bfe6-8e4e55b6c909"
GRAPH_CARD = f"{GRAPH_PATH}/.well-known/agent-card.json"
REQUESTS = int(os.environ.get("REQUESTS", "12"))
TREE = [(0, "front"), *[(1, "adk"), (2, "worker"), (3, "graph")] * 2]


@pytest.fixture(autouse=True)
def in_own_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def agent(name, *command, is_traced=True, replicas=1, **env):
    container = {
        "command": ["opentelemetry-instrument"] * is_traced + [str(it) for it in command],
        "ports": [{"name": "a2a", "containerPort": 80}],
        "env": [{"name": key, "value": value} for key, value in (TRACED | env).items()],
    }
    return {"name": name, "container": container, "scale": {"min": replicas, "max": replicas}}


def start_team(start, directory):
    graphs = {"shouter": f"{AGENTS}/graph_team.py:graph"}
    (directory / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    serve = ["dev", "--port=$(PORT)", "--no-browser", "--no-reload", "--n-jobs-per-worker=200"]
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
    agents = [
        agent("front", "python3", AGENTS / "delegating.py", replicas=2, FAN_OUT="2"),
        agent("adk", "python3", AGENTS / "adk_team.py"),
        agent("worker", "python3", AGENTS / "delegating.py", GRAPH_PATH=GRAPH_PATH),
        agent("graph", "langgraph", *serve, **quiet) | {"a2a": {"cardPath": GRAPH_CARD}},
    ]
    spec = {"pattern": "Sequential", "entry": "front", "maxHops": 4, "agents": agents}
    return OperatedSet(start, directory, spec)


def test_each_tree_is_exact_and_a_cancel_ends_its_descendants_and_nothing_else(start, tmp_path):
    team, gate = start_team(start, tmp_path), tmp_path / "gate"
    with ThreadPoolExecutor(REQUESTS) as pool:
        texts = [f"request-{number}- until <{gate}>" for number in range(REQUESTS)]
        roots = list(pool.map(team.begin, texts))
    until("every task", lambda: len(team.all_tasks()) == REQUESTS * len(TREE), 180)
    trees = [team.tasks("show", root)["tree"] for root in roots]
    for tree in trees:
        assert [(it["depth"], it["agent"]) for it in tree] == TREE
        assert not any(it["isInferred"] for it in tree)

    def ids(state):
        return {it["id"] for it in team.all_tasks(f"--state={state}")}

    def ended():
        # A task whose peer's was canceled may complete before its own cancel comes.
        return ids("canceled,completed,failed")

    by_caller, by_operator = ({it["id"] for it in tree} for tree in trees[:2])
    began = time.monotonic()
    team.jsonrpc("CancelTask", {"id": roots[0]})
    until("the caller's cancel", lambda: ended() == by_caller)
    between = time.monotonic()
    assert team.tasks("cancel", roots[1])["state"] == "canceled"
    until("the operator's cancel", lambda: ended() == by_caller | by_operator)
    print(f"cancels took {between - began:.2f} s and {time.monotonic() - between:.2f} s")

    gate.touch()
    until("the others", lambda: not ids("unfinished"), 180)
    assert ids("canceled,failed") <= by_caller | by_operator
    assert len(team.all_tasks("--agent=graph", "--state=canceled")) == 4
    for number, tree in enumerate(trees[2:], 2):
        for row in tree:
            shown = team.tasks("show", row["id"])
            assert set(re.findall(r"request-(\d+)-", json.dumps(shown["task"]))) == {str(number)}
            tokens = {"input": 11, "output": 3} if row["agent"] == "adk" else None
            assert shown["summary"].get("tokens") == tokens

    def usage():
        return [
            (it["agent"], it["caller"], it["tasks"]) for it in team.overview()["journal"]["usage"]
        ]

    calls = 2 * REQUESTS
    used = [
        ("adk", "agent:front", calls),
        ("front", "anonymous", REQUESTS),
        ("graph", "agent:worker", calls),
        ("worker", "agent:adk", calls),
    ]
    until("the usage", lambda: usage() == used)
    assert team.overview()["journal"]["warnings"] == []
    metrics = httpx.get(f"{team.daemon}/metrics").text
    tokens = re.findall(
        r'^daemon_usage_tokens_total{.*"adk".*"input".*} (\d+)', metrics, re.MULTILINE
    )
    assert (tokens, metrics.count("\ndaemon_usage_tokens_total")) == ([str(11 * calls)], 2)


def start_pair(start, directory, is_traced):
    agents = [agent(it, "python3", AGENTS / "delegating.py", is_traced=is_traced) for it in "ab"]
    spec = {"pattern": "Handoff", "entry": "a", "maxHops": 6, "agents": agents}
    return OperatedSet(start, directory, spec)


def looping(pair):
    verdicts = [it["verdict"] for it in pair.overview()["agentdeploys"]]
    return next((it["cause"] for it in verdicts if it["state"] == "Looping"), None)


@pytest.mark.parametrize(("is_traced", "requests"), [(True, 20), (False, 1)])
def test_two_agents_that_call_each_other_stop_at_the_limit(start, tmp_path, is_traced, requests):
    pair = start_pair(start, tmp_path, is_traced)
    with ThreadPoolExecutor(requests) as pool:
        roots = list(pool.map(pair.begin, ["go"] * requests))
    until(
        "their end",
        lambda: len(pair.all_tasks("--state=completed", "--caller=agent:b")) >= 3 * requests,
    )
    until("their end", lambda: not pair.all_tasks("--state=unfinished"))
    assert len(pair.all_tasks()) == 7 * requests
    tree = pair.tasks("show", roots[-1])["tree"]
    assert [(it["depth"], it["isInferred"]) for it in tree[1:]] == [
        (it, not is_traced) for it in range(1, 7)
    ]
    assert "than maxHops allows" in json.dumps(pair.tasks("show", tree[-1]["id"])["task"]["status"])
    assert re.search(
        "go round (a → b → a|b → a → b); maxHops", until("the verdict", lambda: looping(pair))
    )


def test_with_no_trace_context_under_load_the_verdict_names_the_cycle(start, tmp_path):
    pair = start_pair(start, tmp_path, is_traced=False)

    def verdict_after_another():
        pair.begin("go")
        return looping(pair)

    assert re.search("go round (a → b → a|b → a → b)", until("the verdict", verdict_after_another))


def test_the_example_passes_its_trace_context_on(up, tmp_path):
    url, _ = up("adk/traced.yaml", "front")

    def run(*args):
        env = os.environ | {"TMPDIR": str(tmp_path)}
        return subprocess.check_output([KYNOMESH, *args], env=env, text=True)

    assert "HELLO" in run("call", url, "hello")
    (task,) = json.loads(run("tasks", "list", "--agent=front", "--json"))
    assert re.search(r"^└─ shouter +\S+ +completed", run("tasks", "show", task["id"]), re.MULTILINE)
