"""The dashboard's page of tasks, in headless Chromium."""

import subprocess

import httpx
import pytest
from harness import KYNOMESH, until
from operated_set import OperatedSet
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)></pre><a href=//x>" + "w" * 200

expect.set_options(timeout=60_000)


@pytest.fixture
def team(start, tmp_path):
    container = {"command": ["kynomesh", "sample-agent", "--work-time=200ms"]}
    agents = [{"name": name, "container": container} for name in ["front", "back"]]
    spec = {"pattern": "Sequential", "entry": "front", "maxHops": 2, "agents": agents}
    team = OperatedSet(start, tmp_path, spec)
    subprocess.check_output([KYNOMESH, "call", team.url, MARKUP, "--context=<b>talk"])
    subprocess.run([KYNOMESH, "call", team.url, "ask"], input=b"", check=False)
    until("the records", lambda: len(team.all_tasks()) == 3)
    return team


@pytest.mark.parametrize("width", [1280, 390])
def test_the_operator_finds_a_request_and_reads_it_as_text(team, page, width):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(team.link)
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(["input-required", "completed", "completed"])
    assert "token" not in page.url

    page.get_by_label("Context").fill("<b>talk")
    page.get_by_role("button", name="Search").click()
    expect(rows).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    rows.get_by_role("link").click()
    expect(page.locator("#timeline li")).to_contain_text(["front", "back (inferred)"])
    front, back = (it.bounding_box() for it in page.locator(".track > *").all())
    assert front["x"] < back["x"] and back["width"] < front["width"]
    expect(page.locator("#contents pre").first).to_have_text(MARKUP)
    expect(page.locator("#task :is(img, b), #contents a")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.get_by_role("link", name="back").click()
    expect(page.locator("dl")).to_contain_text("agent:front")
    page.get_by_role("link", name="Agents").click()
    expect(page.locator(".usage")).to_contain_text(["tasks: 2", "no tokens reported"])
    page.get_by_role("link", name="Tasks").click()
    expect(rows).to_have_count(3)
    assert not errors

    page.get_by_label("Since").fill("yesterday")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("alert")).to_contain_text("since: write how long ago")


def test_without_the_link_nothing_gives_an_id_or_content(team, page):
    secrets = ["onerror"] + [it[key] for it in team.all_tasks() for key in ["id", "context"]]
    until("the usage", lambda: team.overview()["journal"]["usage"])
    page.goto(f"{team.daemon}/tasks.html#id={secrets[1]}")
    expect(page.get_by_role("alert")).to_contain_text("Only the set's operator")
    page.goto(team.daemon)
    expect(page.locator(".usage tr")).to_have_count(2)
    expect(page.get_by_role("link", name="Tasks")).to_have_count(0)

    paths = ["/metrics", "/api/v1/agentdeploys", "/api/v1/tasks", f"/api/v1/task?id={secrets[1]}"]
    headers = {"authorization": "Bearer " + "0" * 32}
    answers = [httpx.get(team.daemon + path, headers=headers) for path in paths]
    assert [it.status_code for it in answers] == [200, 200, 401, 401]
    shown = page.content() + "".join(it.text for it in answers)
    assert [it for it in secrets if it in shown] == []
