"""The dashboard of the demo, in headless Chromium."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from harness import KYNOMESH, until
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)></td></svg>"
STRANGER = {"isInPattern": False, "requestsPerSecond": 1, "denied": 0, "audited": 1}
JOURNAL = {"state": "Failing", "sizeBytes": 0, "maxBytes": 1, "agents": [], "usage": []}
# Whether a canvas has the colour of the first series.
BLUE = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, at) => at % 4 == 0 && red < 80 && data[at + 2] > 230 && data[at + 3] > 200);
}"""
# For each text of a closed panel: its size, whether it is cut off, and its contrast as WCAG defines it.
TEXTS = """() => {
    const light = colour => {
        const [r, g, b] = colour.match(/[\\d.]+/g).map(it => ((it / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    return [...document.querySelectorAll(".head :is(h2, strong, b, .cause, .figures > *)")].map(it => {
        const style = getComputedStyle(it);
        const ratio = light(style.color) / light(getComputedStyle(it.closest("section")).backgroundColor);
        const isCut = it.scrollWidth > it.clientWidth + 1 || it.getBoundingClientRect().right > innerWidth;
        return [parseFloat(style.fontSize), isCut, Math.max(ratio, 1 / ratio)];
    });
}"""

expect.set_options(timeout=120_000)


def test_it_shows_the_set_with_nothing_from_elsewhere_and_says_when_that_is_stale(demo, page):
    requests, errors = [], []
    page.on("request", lambda request: requests.append((request.method, request.url)))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.goto(demo.url)
    expect(page.locator("section h2")).to_have_text(["coordinator", "searcher", "writer"])
    expect(page.locator("#graph > g")).to_have_count(3)
    expect(page.locator("#graph > path")).to_have_count(2)

    expect(page.locator("#journal")).to_contain_text(re.compile(r"healthy\s*[1-9]\d* tasks"))

    searcher = page.locator("section").nth(1)
    expect(searcher.locator(".decisions tr").last).to_contain_text(re.compile("1 → .*calls needs"))
    expect(searcher.locator(".replicas")).to_contain_text("searcher-2")
    expect(searcher.locator(".knee")).to_contain_text("Here it is")
    assert [chart.evaluate(BLUE) for chart in searcher.locator("canvas").all()] == [True] * 3
    assert not errors and all(verb == "GET" and url.startswith(demo.url) for verb, url in requests)

    demo.kill()
    expect(page.get_by_role("alert")).to_contain_text("out of date")


def test_it_shows_who_calls_and_who_is_denied(start, page):
    example = Path(__file__).parents[2] / "examples" / "secured.yaml"
    runner = start(KYNOMESH, "up", str(example), "--port=0", "--daemon-port=0")
    page.goto(json.loads(runner.line_with("every agent is ready"))["daemon"])
    entry = json.loads(runner.line_with('"agent":"front","url"'))["url"]

    def call(key):
        command = [KYNOMESH, "call", f"--api-key={key}", entry, "hello"]
        return subprocess.run(command, check=False, capture_output=True).returncode

    until("an answer", lambda: call("example-key-of-alice") == 0)
    assert call("a-wrong-key") != 0
    front, back = (
        page.locator("section", has=page.locator(f"h2:text-is('{it}')")) for it in ["front", "back"]
    )
    expect(front.locator(".callers tr", has_text="key:alice")).to_contain_text("in the pattern")
    expect(front.locator(".callers tr", has_text="anonymous")).to_contain_text("1 denied")
    expect(back.locator(".callers tr", has_text="agent:front")).to_contain_text("in the pattern")
    expect(page.locator("#graph > .stray")).to_have_count(0)

    def with_a_call_backwards(route):
        overview = route.fetch().json()
        for agent in overview["agentdeploys"]:
            agent["callers"] += [STRANGER | {"name": "agent:back"}] * agent["isEntry"]
        route.fulfill(json=overview)

    page.route("**/agentdeploys", with_a_call_backwards)
    expect(page.locator("#graph > .stray")).to_contain_text("back calls front")
    expect(front.locator(".callers")).to_contain_text("not in the pattern; 1 would be denied")
    page.unroute_all(behavior="ignoreErrors")


def test_text_stays_text(demo, page):
    def with_markup(route):
        overview = route.fetch().json() | {"set": MARKUP}
        for agent in overview["agentdeploys"]:
            agent["reason"], agent["peers"] = MARKUP, [{"name": MARKUP}]
            agent["verdict"] = {"state": "Failing", "cause": MARKUP}
            agent["replicas"] = [{"name": MARKUP, "inflight": 0, "state": MARKUP}]
            agent["callers"] = [STRANGER | {"name": MARKUP}]
            agent["decisions"] = [{"at": 0, "from": 1, "to": 2, "reason": MARKUP}]
        overview["journal"] = JOURNAL | {"cause": MARKUP, "warnings": [MARKUP]}
        route.fulfill(body=json.dumps(overview))

    page.route("**/agentdeploys", with_markup)
    page.goto(demo.url)
    for place in [
        "h1",
        ".cause",
        ".peers",
        ".reason",
        ".replicas",
        ".callers",
        ".decisions",
        "#graph .external",
        "#journal.trouble .cause",
        "#journal li",
    ]:
        expect(page.locator(place).first).to_contain_text(MARKUP)
    expect(page.get_by_role("status")).to_contain_text("The journal is failing.")
    expect(page.locator("img")).to_have_count(0)
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.parametrize("pattern", ["Supervisor", "Handoff", "Sequential"])
def test_thirty_agents_are_readable_with_the_troubled_first(demo, page, pattern):
    names = [f"{number:02}{'w' * 44}" for number in range(30)]
    peers = {
        "Supervisor": lambda at: names[1:] if at == 0 else [],
        "Handoff": lambda at: names[:at] + names[at + 1 :],
        "Sequential": lambda at: names[at + 1 : at + 2],
    }[pattern]
    troubled = {names[27]: "NotReporting"}
    overview = f"{demo.url}api/v1/agentdeploys"
    real = until(
        "the agents", lambda: (it := page.request.get(overview).json())["agentdeploys"] and it
    )

    def thirty(route):
        agents = [
            real["agentdeploys"][0]
            | {"name": name, "isEntry": at == 0, "peers": [{"name": it} for it in peers(at)]}
            | {"verdict": {"state": troubled.get(name, "Healthy"), "cause": f"see {name}-1"}}
            | {"refusedPerSecond": 1234 * (name in troubled)}
            for at, name in enumerate(names)
        ]
        route.fulfill(json=real | {"agentdeploys": agents})

    page.route("**/agentdeploys", thirty)
    page.route("**/history*", lambda route: route.fulfill(json={"moments": [], "curve": None}))
    page.goto(demo.url)
    first = page.locator("section").first
    expect(page.get_by_role("status")).to_have_text(
        f"{names[27]} is not reporting. 1 of 30 agents in trouble."
    )
    for words in [names[27], "not reporting", f"see {names[27]}-1", "1234/s refused"]:
        expect(first.locator(".head")).to_contain_text(words)

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(first.locator("canvas")).to_have_count(3)
    for scheme, width in [("light", 1280), ("dark", 1280), ("light", 360), ("dark", 360)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 740})
        until(
            "the page to fit",
            lambda w=width: page.evaluate("document.documentElement.scrollWidth") <= w,
        )
        sizes, cuts, contrasts = zip(*page.evaluate(TEXTS), strict=True)
        assert min(sizes) >= 12 and not any(cuts) and min(contrasts) >= 4.5, (scheme, width)

    # The focus stays on an agent while that moves.
    troubled.clear()
    expect(first.locator("h2")).to_have_text(names[0])
    expect(page.locator("summary:focus h2")).to_have_text(names[27])
    page.unroute_all(behavior="ignoreErrors")
