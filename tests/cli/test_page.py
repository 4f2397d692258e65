"""`runspan show --html`, driven in Chromium."""

import pytest
from support.cli import runspan
from support.needs import FIXTURES, program
from support.scripted import ANSWER, support_run
from support.traced import EVERYTHING

from runspan import Telemetry
from runspan.sinks import FileSink

MARKUP = "</script><img src=x onerror='document.title=1'><!--"
# The browser's own services are off, and it can look up no name.
QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = program("chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens the page of a run. The test fails if it makes a request, or its script fails."""
    page, trouble = browser.new_page(viewport={"width": 1200, "height": 700}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda sent: sent.url.startswith("file:") or trouble.append(sent.url))

    def open_page(run):
        with Telemetry(privacy=EVERYTHING) as tel:
            tel.attach(FileSink(tmp_path / "trace.jsonl"), queue_size=10**5)
            run(tel)
        runspan("show", tmp_path / "trace.jsonl", "--html", tmp_path / "run.html")
        page.goto((tmp_path / "run.html").as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def chosen(page):
    return page.locator("[aria-selected=true]").inner_text()


def test_keys_choose_fold_search_and_change_colours(opened):
    page = opened(support_run)
    rows = page.get_by_role("treeitem")
    assert rows.count() == 9
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowLeft")
    assert ("triage" in chosen(page), rows.count()) == (True, 2)
    page.keyboard.press("/")
    page.keyboard.type("lookup")
    page.keyboard.press("Enter")
    assert "A-1" in page.locator("#details").inner_text()
    page.get_by_role("treeitem").filter(has_text="helper").click()
    assert ANSWER in page.locator("#details").inner_text()
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.locator("#theme").click()
    assert page.evaluate(background) != light


def test_markup_stays_text(opened):
    page = opened(lambda tel: tel.tool(MARKUP, input={MARKUP: MARKUP}).start().end(output=MARKUP))
    assert MARKUP in page.locator("#details").inner_text()
    assert page.locator("img").count() == 0


def test_one_failure_in_10000_spans_is_a_key_away_and_few_rows_are_drawn(opened):
    def run(tel):
        with tel.dispatch("helper"):
            for number in range(10_000):
                tel.tool(f"step {number}").start().end(error=number == 9000)

    page = opened(run)
    page.keyboard.press("f")
    assert "step 9000" in chosen(page)
    assert page.get_by_role("treeitem").count() < 200


@pytest.mark.parametrize("flags", [[], ["--content"]])
def test_sessions_content_is_in_the_page_only_on_request(tmp_path, flags):
    session = tmp_path / "session.jsonl"
    first, rest = (FIXTURES / "agents" / "claude-transcript.jsonl").read_text().split("\n", 1)
    session.write_text(first.replace('"content":"', '"content":"canary ') + "\n" + rest)
    runspan("show", session, "--html", tmp_path / "run.html", *flags)
    assert ("canary" in (tmp_path / "run.html").read_text(encoding="utf-8")) == bool(flags)
