"""The dashboard of the demo, in headless Chromium."""

import json
import os
import re
import shutil

import pytest
from harness import KYNOMESH
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
MARKUP = "<img src=x onerror=alert(1)></td></svg>"
# Whether a canvas has the colour of the first series.
BLUE = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, at) => at % 4 == 0 && red < 80 && data[at + 2] > 230 && data[at + 3] > 200);
}"""

expect.set_options(timeout=120_000)


@pytest.fixture
def demo(start):
    runner = start(KYNOMESH, "demo", "--port=0", "--daemon-port=0")
    runner.url = re.search(r"http\S+", runner.line_with("The dashboard is at"))[0]
    return runner


@pytest.fixture
def page():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install chromium, or set CHROMIUM"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_page(viewport={"width": 1280, "height": 800})


def test_it_shows_the_set_with_nothing_from_elsewhere_and_says_when_that_is_stale(demo, page):
    requests, errors = [], []
    page.on("request", lambda request: requests.append((request.method, request.url)))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.goto(demo.url)
    expect(page.locator("section h2")).to_have_text(["coordinator", "searcher", "writer"])
    expect(page.locator("#graph > g")).to_have_count(3)
    expect(page.locator("#graph > path")).to_have_count(2)

    searcher = page.locator("section").nth(1)
    expect(searcher.locator(".decisions tr").last).to_contain_text(re.compile("1 → .*calls needs"))
    expect(searcher.locator(".replicas")).to_contain_text("searcher-2")
    expect(searcher.locator(".knee")).to_contain_text("Knee")
    assert [chart.evaluate(BLUE) for chart in searcher.locator("canvas").all()] == [True] * 3
    assert not errors and all(verb == "GET" and url.startswith(demo.url) for verb, url in requests)

    demo.kill()
    expect(page.get_by_role("alert")).to_contain_text("out of date")


def test_text_stays_text(demo, page):
    def with_markup(route):
        overview = route.fetch().json() | {"set": MARKUP}
        for agent in overview["agentdeploys"]:
            agent["reason"], agent["peers"] = MARKUP, [{"name": MARKUP}]
            agent["replicas"] = [{"name": MARKUP, "inflight": 0, "state": MARKUP}]
            agent["decisions"] = [{"at": 0, "from": 1, "to": 2, "reason": MARKUP}]
        route.fulfill(body=json.dumps(overview))

    page.route("**/agentdeploys", with_markup)
    page.goto(demo.url)
    for place in ["h1", ".reason", ".replicas", ".decisions", "#graph .external"]:
        expect(page.locator(place).first).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)
    page.unroute_all(behavior="ignoreErrors")
