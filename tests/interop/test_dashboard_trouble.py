"""What the dashboard shows of rollouts, crashes and outages, on a desktop and on a phone."""

import json
import os
import re
import signal

import httpx
import pytest
from harness import KYNOMESH, until
from playwright.sync_api import expect

SEND = {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}}
MARKUP = "<img src=x onerror=alert(1)>"
LONG = "a-research-assistant-with-a-long-name-6d4b8c9f7d-x2x9z"
CORDONED = "cordoned for 10 min, waits for 1 running task and 2 conversations"
OLD = {"version": "7c9f", "replicas": 8, "calls": 950, "failedCalls": 19}
NEW = {"version": "d41e", "replicas": 1, "calls": 50, "failedCalls": 20}
ROLLOUT = {"revision": "2", "phase": "Observing", "reason": MARKUP, "step": 1, "steps": 3}
ROLLOUT |= {"percent": 5, "old": OLD | {"medianSeconds": 0.2, "p95Seconds": 1.5}, "new": NEW}
# In how many separate stretches of time a chart has drawn its first series, which is blue.
STRETCHES = """canvas => {
    const { width, height } = canvas;
    const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
    const columns = Array(width).fill(" ");
    for (let at = 0; at < data.length; at += 4) {
        if (data[at] < 90 && data[at + 2] > 220) columns[(at / 4) % width] = "x";
    }
    return columns.join("").trim().split(/ {3,}/).filter(Boolean).length;
}"""
# The lines that an element's text takes.
LINES = """it => {
    const range = new Range();
    range.selectNodeContents(it);
    const tops = [...range.getClientRects()].map(box => box.top).sort((a, b) => a - b);
    return tops.filter((top, at) => at == 0 || top - tops[at - 1] > 8).length;
}"""
GRAPH_SCALE = """document.querySelector("#graph").getScreenCTM().a"""

expect.set_options(timeout=120_000)


@pytest.fixture
def run_set(start, tmp_path):
    """Writes a set whose entry is its first agent, and runs it. `edit` rewrites the file."""

    def write(*agents):
        spec = {"pattern": "Supervisor", "entry": agents[0]["name"], "agents": agents}
        manifest = {"apiVersion": "kynomesh.kyno.sh/v1alpha1", "kind": "AgentSet", "spec": spec}
        (tmp_path / "set.json").write_text(json.dumps(manifest | {"metadata": {"name": "s"}}))

    def run(*agents, port=0):
        write(*agents)
        flags = ["--watch", "--port=0", f"--daemon-port={port}", "--log-level=debug"]
        runner = start(KYNOMESH, "up", tmp_path / "set.json", *flags)
        runner.link = re.search(r'http[^"]+', runner.line_with("the dashboard is at"))[0]
        runner.url, runner.edit = runner.link.split("#")[0], write
        runner.line_with("[daemon]", '"listening"')
        return runner

    return run


def sample(name, *args):
    return {"name": name, "container": {"command": ["kynomesh", "sample-agent", *args]}}


def widths(page):
    """Goes through both sizes of screen, and sees that nothing sticks out of either."""
    for width in [1280, 390]:
        page.set_viewport_size({"width": width, "height": 700})
        yield width
        until(
            "the page to fit",
            lambda w=width: page.evaluate("document.documentElement.scrollWidth") <= w,
        )


def show(page, runner, *changes, **of_overview):
    """Loads the page with one agent for each of `changes`, which alter the set's real agent."""
    url = f"{runner.url}api/v1/agentdeploys"
    real = until("the agent", lambda: (it := httpx.get(url).json())["agentdeploys"] and it)
    calm = {"verdict": {"state": "Healthy", "cause": ""}, "readyReplicas": 1, "isEntry": False}
    agents = [real["agentdeploys"][0] | calm | change for change in changes]
    overview = real | {"agentdeploys": agents} | of_overview
    page.route("**/agentdeploys", lambda route: route.fulfill(json=overview))
    page.route("**/history*", lambda route: route.fulfill(json={"moments": [], "curve": None}))
    page.goto(runner.url)


def panel(page, name):
    return page.locator("section", has=page.locator(f"h2:text-is('{name}')"))


def test_charts_break_where_the_daemon_was_down_and_begin_anew_for_another_set(run_set, page):
    def stretches():
        return page.locator(".count canvas").evaluate(STRETCHES)

    runner = run_set(sample("a"))
    page.goto(runner.url)
    expect(page.locator(".figures").first).to_contain_text("1/1 replicas")
    until("a line", stretches)
    os.kill(json.loads(runner.line_with('"started"', '"process":"daemon"'))["pid"], signal.SIGKILL)
    for _ in widths(page):
        until("a gap", lambda: stretches() >= 2)

    runner.kill()
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile(r"out of date. It is from \d\d:\d\d")
    )
    for _ in widths(page):
        page.set_viewport_size(page.viewport_size | {"height": 250})
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        expect(page.locator("h1")).not_to_be_in_viewport()
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)

    run_set(sample("a"), port=httpx.URL(runner.url).port)
    expect(page.get_by_role("alert")).to_be_hidden()
    until("the old lines to go", lambda: stretches() <= 1)


def test_a_crash_shows_its_last_lines_only_to_whoever_has_the_link(run_set, page):
    script = f"seq 200; printf '%0900d\\n\\033[31m{MARKUP}\\033[0m\\n' 0 >&2; exit 7"
    runner = run_set({"name": "a", "container": {"command": ["sh", "-c", script]}})
    crash, output = page.locator(".crash p"), page.locator(".crash pre")
    page.goto(f"{runner.url}#token={'0' * 32}")
    expect(crash).to_contain_text(
        re.compile("a-1 exited with code 7 at .* open the dashboard's link")
    )
    expect(output).to_be_hidden()

    page.goto(runner.link)
    expect(output).to_be_visible()
    assert page.url == runner.url
    page.reload()
    for _ in widths(page):
        expect(output).to_have_text(re.compile(rf"^153\n.*\n0+\n{re.escape(MARKUP)}$", re.DOTALL))
        # It begins at its end, so there is more above.
        assert output.evaluate("it => (it.scrollTop = -9, it.scrollTop)") < 0
    expect(page.locator("img")).to_have_count(0)

    exited = {"replica": LONG, "container": "agent", "code": 1, "restarts": 2}
    exited["at"] = "2027-01-01T00:00:00Z"
    show(page, runner, {"lastExit": exited}, isLocal=False, namespace="team")
    for _ in widths(page):
        expect(output).to_have_text(f"kubectl logs -n team {LONG} -c agent --tail=50 --previous")


def test_rollouts_causes_and_all_that_is_unusual_are_in_plain_sight(run_set, page):
    runner = run_set(sample("a"))
    replicas = [
        {"name": name, "inflight": 123.4, "state": state, "description": text, "version": version}
        for name, state, text, version in [
            (LONG, "cordoned", CORDONED, "7c9f"),
            ("b-1", "ready", "ready", "d41e"),
        ]
    ]
    denied = {"name": "anonymous", "isInPattern": True, "requestsPerSecond": 2, "audited": 0}
    unserved = [
        {"reason": "CALLER_AT_LIMIT", "description": MARKUP, "recent": 135},
        {"reason": "OVERLOADED", "description": "were refused long ago", "recent": 0},
    ]
    failing = {"verdict": {"state": "Failing", "cause": "calls failed"}}
    peers = [{"name": name} for name in ["cause", "queued", "asleep"]]
    show(
        page,
        runner,
        {"name": "cause", "replicas": replicas, "rollout": ROLLOUT} | failing,
        {"name": "front", "isEntry": True, "peers": peers, "troubledPeer": "cause"}
        | {"callers": [denied | {"denied": 20, "deniedPerSecond": 2}]}
        | failing,
        {"name": "asleep", "readyReplicas": 0, "desiredReplicas": 0},
        {"name": "queued", "waiting": 1234, "waitSeconds": 12.5, "refusedPerSecond": 1234}
        | {"unserved": unserved, "overdueSends": 3, "oldestSendSeconds": 600},
    )
    cause = panel(page, "cause")
    for width in widths(page):
        expect(page.get_by_role("status")).to_have_text(
            "cause is failing. 2 of 4 agents in trouble."
        )
        expect(page.locator("h2")).to_have_text(["cause", "front", "queued", "asleep"])
        expect(page.locator(".head .notes > *")).to_have_text(
            [
                "Rollout: observing, step 1 of 3, at 5%",
                "1 replica cordoned",
                "20 calls denied, now 2.0/s",
                "1234 calls in the queue; the last waited 12.5 s",
                "3 calls overdue, the oldest running for over 10 min",
                "135 calls unserved in 5 min",
                "Asleep: the next call wakes it",
            ]
        )
        expect(page.locator(".unserved td:visible")).to_have_text(
            ["135", f"{MARKUP} (CALLER_AT_LIMIT)"]
        )
        expect(page.locator("#graph")).to_be_in_viewport(ratio=1)
        until("a graph at full size", lambda: page.evaluate(GRAPH_SCALE) > 0.99)
        expect(cause.locator(".body")).to_contain_text("The knee is how many calls one replica")

        figures = panel(page, "queued").locator(".figures")
        assert figures.evaluate(LINES) <= (1 if width == 1280 else 3)
        assert figures.evaluate("it => it.scrollWidth <= it.clientWidth")
        expect(cause.locator(".replicas")).to_contain_text(f"{CORDONED}; version 7c9f")
        lines = cause.locator(".replicas").evaluate(
            f"it => [...it.rows[0].cells].filter(it => it.textContent).map({LINES})"
        )
        assert lines[1] == 1 and max(lines) <= 3, lines

        expect(cause.locator(".why")).to_have_text(MARKUP)
        assert versions(cause) == [
            ["", "Old: 7c9f", "New: d41e"],
            ["New conversations", "95%", "5%"],
            ["Ready replicas", "8", "1"],
            ["Calls", "950", "50"],
            ["Failed", "19 (2.0%)", "20 (40.0%)"],
            ["Duration, p50", "200 ms", "\N{EN DASH}"],
            ["Duration, p95", "1.5 s", "\N{EN DASH}"],
        ]
        expect(cause.get_by_text("kynomesh rollout abort cause --local")).to_be_visible()

    # One that has gone on is closed at first, and says why when it is opened.
    show(page, runner, {"rollout": ROLLOUT | {"phase": "Unjudged", "steps": 1, "reason": "idle"}})
    expect(page.locator(".rollout .state")).to_have_text("Rollout of version d41e: unjudged")
    expect(page.get_by_text("idle", exact=True)).to_be_hidden()
    page.locator(".rollout .state").click()
    expect(page.get_by_text("idle", exact=True)).to_be_visible()
    expect(page.locator(".orders")).to_be_hidden()


def test_a_real_rollback_is_shown_with_its_evidence(run_set, page):
    runner = run_set(sample("a", "--work-time=20ms"))
    entry = json.loads(runner.line_with('"agent":"a","url"'))["url"].rstrip("/")
    runner.line_with("every agent is ready")
    page.goto(runner.url)
    agent = panel(page, "a")

    def call_until(text):
        with httpx.Client(headers={"A2A-Version": "1.0"}, timeout=60) as http:

            def is_shown():
                http.post(f"{entry}/a2a/rest/message:send", json=SEND)
                return re.search(text, agent.inner_text())

            until(text, is_shown)

    call_until(r"0% failed")
    runner.edit(sample("a", "--work-time=20ms", "--failure-percentage=100"))
    call_until("Rollout of version 2: rolled back")
    for _ in widths(page):
        expect(page.get_by_role("status")).to_have_text("a is rolled back.")
        expect(agent.locator(".why")).to_contain_text("failed")
        rows = {label: cells for label, *cells in versions(agent)}
        assert rows[""] == ["Old: 1", "New: 2"] and rows["New conversations"] == ["100%", "0%"]
        assert rows["Failed"][0] == "0 (0.0%)" and rows["Failed"][1][0] != "0", rows


def versions(agent):
    table = agent.locator(".rollout table")
    expect(table).to_be_visible()
    return table.evaluate("it => [...it.rows].map(row => [...row.cells].map(it => it.textContent))")
