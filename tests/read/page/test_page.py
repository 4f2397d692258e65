"""`runspan show --html` and `runspan compare --html`, driven in Chromium."""

import re
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import StatusCode
from support.cli import runspan
from support.judged import to_file
from support.needs import FIXTURES, program
from support.pages import LETTER, many_runs
from support.scripted import ANSWER, support_run

from runspan import Privacy, Usage
from runspan.cli import pages

MARKUP = "</script><img src=x onerror='document.title=1'><!--"
# The browser's own services are off, and it can look up no name.
QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
SESSION = FIXTURES / "agents" / "claude-transcript.jsonl"
WITH_FAILURES = Privacy(content=True, tool_content=True, failed_tool_content=True)
# The least contrast of any text that is shown, by WCAG's formula.
LEAST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, place) => sum + v * [0.2126, 0.7152, 0.0722][place], 0.05);
  const behind = (node) => {
    const own = getComputedStyle(node).backgroundColor;
    return own === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : own;
  };
  const hasText = (node) => [...node.childNodes].some((c) => c.nodeType === 3 && c.data.trim());
  return Math.min(...[...document.body.querySelectorAll("*")]
    .filter((node) => hasText(node) && node.checkVisibility())
    .map((node) => light(getComputedStyle(node).color) / light(behind(node)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = program("chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page_of(browser, tmp_path):
    """Opens what a command writes. The test fails if it makes a request, or its script fails."""
    size = {"width": 1200, "height": 700}
    page, trouble = (
        browser.new_page(viewport=size, permissions=["clipboard-read", "clipboard-write"]),
        [],
    )
    page.set_default_timeout(20_000)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda sent: sent.url.startswith("file:") or trouble.append(sent.url))

    def open_page(*arguments):
        runspan(*arguments, "--html", tmp_path / "run.html")
        page.goto("about:blank")
        page.goto((tmp_path / "run.html").as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


@pytest.fixture
def opened(page_of, tmp_path):
    def open_page(run, *flags, **options):
        with to_file(tmp_path / "trace.json", **options) as tel:
            run(tel)
        return page_of("show", tmp_path / "trace.json", *flags)

    return open_page


def chosen(page):
    return page.locator("[aria-selected=true]").inner_text()


def details(page):
    return page.locator("#details").inner_text()


def questions(page):
    return page.locator("td.question").all_inner_texts()


def test_keys_choose_fold_search_and_change_colours(opened):
    page = opened(support_run)
    rows = page.get_by_role("treeitem")
    assert rows.count() == 9
    page.keyboard.press("Home")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowLeft")
    assert ("triage" in chosen(page), rows.count()) == (True, 2)
    page.keyboard.press("/")
    page.keyboard.type("execute_tool lookup")
    assert "A-1" in details(page)
    rows.filter(has_text="helper").click()
    assert ANSWER in details(page)
    background = "getComputedStyle(document.body).backgroundColor"
    light, before = page.evaluate(background), chosen(page)
    page.locator("#theme").click()
    page.keyboard.press("ArrowDown")
    assert (page.evaluate(background) != light, chosen(page) != before) == (True, True)


def test_z_folds_a_partly_folded_tree_and_then_unfolds_it(opened):
    page = opened(support_run)
    rows = page.get_by_role("treeitem")
    rows.filter(has_text="helper").locator(".toggle").click()
    assert 2 < rows.count() < 9
    page.keyboard.press("z")
    assert rows.count() == 2
    page.keyboard.press("z")
    assert rows.count() == 9


def test_markup_stays_text(opened, page_of, tmp_path):
    def run(tel):
        for _ in range(2):
            with tel.dispatch(MARKUP, input=MARKUP, labels={"case": MARKUP}) as agent:
                tel.tool(MARKUP, input={MARKUP: MARKUP}).start().end(output=MARKUP)
                tel.score(MARKUP, 1, label=MARKUP, explanation=MARKUP, by=MARKUP)
                agent.record(output=MARKUP)

    page = opened(run)
    assert questions(page) == [MARKUP] * 2
    page.locator("td.question").first.click()
    page.locator("#search").fill("<img")
    assert (MARKUP in details(page), page.locator("img").count()) == (True, 0)
    page = page_of("compare", tmp_path / "trace.json", tmp_path / "trace.json")
    page.locator(".case > summary").click()
    assert MARKUP in page.locator(".answer").last.inner_text()
    assert page.locator("img").count() == 0


@pytest.mark.slow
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
@pytest.mark.parametrize("command", ["show", "compare"])
def test_sessions_content_is_in_the_page_only_on_request(tmp_path, flags, command):
    session = tmp_path / "session.jsonl"
    session.write_text(SESSION.read_text().replace('"content":"', '"content":"canary ', 1))
    runspan(command, session, session, "--html", tmp_path / "run.html", *flags)
    assert ("canary" in (tmp_path / "run.html").read_text(encoding="utf-8")) == bool(flags)


def test_many_runs_open_on_a_list_that_sorts_and_filters(opened):
    page = opened(many_runs)
    assert questions(page) == [f"Where is order {number}?" for number in range(12)]
    worst = page.get_by_role("row").filter(has_text="order 7?")
    for fact in ("failed", "1 failed", "grounded 0.1", "$0.000024", "prompt=v1"):
        assert fact in worst.inner_text()
    look = "chip => getComputedStyle(chip).backgroundColor"
    assert worst.locator(".low").evaluate(look) != page.locator(".high").first.evaluate(look)
    for column, first in (("Scores", 7), ("Cost", 11), ("Cost", 0), ("Outcome", 7)):
        page.get_by_role("button", name=column).click()
        assert questions(page)[0] == f"Where is order {first}?"
    page.locator("#search").fill("prompt=v2")
    assert (len(questions(page)), page.locator("#matches").inner_text()) == (6, "6 of 12")
    page.locator("#search").fill("")
    page.locator("#which").select_option("With a low score")
    assert questions(page) == ["Where is order 7?"]


def test_the_address_follows_the_choice_so_that_reloading_and_back_work(opened):
    refs = []
    page = opened(lambda tel: refs.extend(many_runs(tel)))
    start = page.url
    page.get_by_role("row").filter(has_text="order 3?").locator("td.time").click()
    page.get_by_role("treeitem").filter(has_text="lookup").click()
    assert page.url == f"{start}#span={refs[3].span_id}"
    page.reload()
    assert "A-3" in details(page)
    page.go_back()
    assert "helper" in chosen(page) and "grounded 0.9" in details(page)
    page.go_back()
    assert page.locator("#list").is_visible()
    page.goto(f"{start}#span={refs[9].span_id}")
    assert "A-9" in details(page)


def test_a_filtered_page_says_so_and_has_the_totals_of_the_whole(opened, page_of, tmp_path):
    whole = opened(many_runs).locator("#totals").inner_text()
    page = page_of("show", tmp_path / "trace.json", "--depth", 1)
    assert page.locator("#totals").inner_text() == whole
    assert "--depth. It shows 12 of 36 spans" in page.locator("#filtered").inner_text()


@pytest.mark.parametrize(
    ("typed", "found"),
    [("grounded 0.1", 1), ("no such order", 1), ('"order": "A-8"', 1), ("dear customer,  it", 11)],
)
def test_search_finds_what_is_displayed_and_marks_it_in_view(opened, typed, found):
    page = opened(many_runs)
    page.locator("#search").fill(typed)
    page.keyboard.press("Enter")
    assert page.locator("#matches").inner_text() == f"{found} found"
    mark = page.locator("#details mark").first
    assert mark.inner_text().lower().split() == typed.lower().split()
    assert 0 < mark.bounding_box()["y"] < 700


def test_search_scrolls_to_the_end_of_a_long_text_and_finds_an_id_only_by_its_start(opened):
    scopes = []

    def run(tel):
        scopes.append(tel.tool("read").start())
        scopes[0].end(output="line\n" * 300 + "needle")

    page, span_id = opened(run), scopes[0].ref.span_id
    page.locator("#search").fill("needle")
    assert 0 < page.locator("mark").bounding_box()["y"] < 700
    for typed, said in ((span_id[:8], "1 found"), (span_id[3:10], "0 found")):
        page.locator("#search").fill(typed)
        assert page.locator("#matches").inner_text() == said


def test_long_text_is_clearly_folded_with_real_line_breaks_and_can_be_copied(opened):
    page = opened(lambda tel: tel.tool("read").start().end(output={"text": LETTER, "id": 2**70}))
    said = page.locator(".said")
    assert LETTER in said.inner_text() and str(2**70) in said.inner_text()
    assert "monospace" in said.locator("code").evaluate("code => getComputedStyle(code).fontFamily")
    folded = said.bounding_box()["height"]
    page.get_by_role("button", name=re.compile(r"Show all \d+ lines")).click()
    assert said.bounding_box()["height"] > folded
    page.get_by_role("button", name="Copy").click()
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText().then(JSON.parse)")["text"] == LETTER


def test_the_columns_have_headings_and_a_time_axis_and_a_session_opens_on_its_question(page_of):
    page = page_of("show", SESSION, "--content")
    assert re.search(
        r"Span.*0.*\d+ (ms|s|min).*Time.*Tokens.*Cost", page.locator("#headings").inner_text(), re.S
    )
    assert "invoke_agent" in chosen(page) and "user" in details(page)


def test_missing_content_has_its_true_reason(opened, page_of):
    page = page_of("show", SESSION, "--content")
    page.get_by_role("treeitem").filter(has_text="execute_tool").first.click()
    assert "Add --tool-content" in details(page)

    def run(tel):
        with tel.dispatch("helper", input="Hello"):
            tel.tool("long").start().end(output="x" * 70_000)
            tel.tool("broken", input={"a": 1}).start().end(error=True)

    page = opened(run, privacy=Privacy(tool_content=True))
    reasons = ("Privacy(content=True) while", "over the size limit", "failed_tool_content")
    for reason in reasons:
        assert reason in details(page) and "--content" not in details(page)
        page.keyboard.press("ArrowDown")


def test_a_failed_http_span_and_an_abandoned_one_have_a_reason(opened):
    provider = TracerProvider()

    def run(tel):
        with tel.dispatch("helper"):
            reply = {"http.response.status_code": 503}
            with provider.get_tracer("http").start_as_current_span("GET", attributes=reply) as span:
                span.set_status(StatusCode.ERROR)
            tel.chat("m").start().end(outcome="abandoned", usage=Usage(input=1))

    page = opened(run, tracer_provider=provider)
    for reason in ("HTTP 503", "It never ended"):
        page.keyboard.press("f")
        assert reason in details(page)


@pytest.mark.parametrize("colours", ["light", "dark"])
def test_on_a_phone_search_is_usable_and_all_text_has_contrast(opened, colours):
    page = opened(many_runs)
    page.emulate_media(color_scheme=colours)
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#search").fill("grounded")
    for _ in ("the list", "a run"):
        assert page.locator("#search").bounding_box()["width"] > 300
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
        page.locator("#next-failure").click()


def test_compare_has_the_worse_case_first_with_both_sides_beside_each_other(page_of, tmp_path):
    for name, bad in (("old", None), ("new", 7)):
        with to_file(tmp_path / name) as tel:
            many_runs(tel, bad=bad)
    page = page_of("compare", tmp_path / "old", tmp_path / "new")
    first = page.locator(".case").first
    assert re.match(r"worse Where is order 7\? grounded 0.9 → 0.1.*run failed", first.inner_text())
    first.locator("summary").first.click()
    old, new = first.locator(".answers section").all()
    for side, facts in ((old, ("grounded 0.9", "Dear")), (new, ("grounded 0.1", "Sorry"))):
        assert [fact for fact in facts if fact not in side.inner_text()] == []
    assert old.bounding_box()["y"] == new.bounding_box()["y"]
    assert (page.locator(".case").count(), page.evaluate(LEAST_CONTRAST) >= 4.5) == (12, True)


def test_past_its_limit_a_page_is_refused_with_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "MOST_RUNS", 11)
    with to_file(tmp_path / "trace.json") as tel:
        many_runs(tel)
    done = runspan("show", tmp_path / "trace.json", "--html", tmp_path / "run.html")
    assert (done.exit_code, (tmp_path / "run.html").exists()) == (1, False)
    assert "at most 11 runs" in done.stderr and "--since, --session or --run" in done.stderr


def people(tel):
    for number in range(12):
        who = {"session": f"chat-{number % 3}", "principal": f"u-{number % 2}"}
        with suppress(KeyError), tel.workflow("shop", input=f"Where is order {number}?", **who):
            tel.score("tone", number / 11)
            tel.score("correct", 1 - number / 11)
            with tel.task("find"), tel.dispatch("helper"), tel.tool("lookup"):
                if number in (4, 9):
                    raise KeyError(number)


def test_search_filter_and_order_survive_a_reload_a_run_and_back(opened):
    page = opened(people)
    page.locator("#search").fill("order where")
    page.locator("#user").select_option("u-1")
    page.locator("#score").select_option("correct")
    page.get_by_role("button", name="Scores").click()
    expected = [f"Where is order {number}?" for number in (11, 9, 7, 5, 3, 1)]
    page.reload()
    assert (questions(page), page.locator("#search").input_value()) == (expected, "order where")
    page.locator("#next-failure").click()
    assert "order 9" in details(page)  # Order 4 failed first, and is another user's.
    page.locator("#search").fill("lookup")
    page.locator("#all-runs").click()
    assert (questions(page), page.locator("#search").input_value()) == (expected, "order where")
    for _ in range(4):
        page.go_back()
    assert (len(questions(page)), page.locator("#user").input_value()) == (12, "")


def test_the_list_counts_causes_chooses_a_session_and_says_when_nothing_is_left(opened):
    page = opened(people)
    assert page.locator("td.failures .trouble").all_inner_texts() == ["1 failed"] * 2
    page.locator("td.session button").first.click()
    assert questions(page) == [f"Where is order {number}?" for number in (0, 3, 6, 9)]
    page.locator("#search").fill("9? where")
    assert questions(page) == ["Where is order 9?"]
    page.locator("#search").fill("nowhere")
    assert page.locator("#nothing").is_visible()
    assert "--prices" not in page.locator("#totals").inner_text()  # No model was called.


def test_a_long_list_draws_its_rows_as_they_come_near(opened):
    page = opened(lambda tel: [tel.dispatch("a", input=f"Q{n}").start().end() for n in range(450)])
    assert len(questions(page)) == 100
    page.keyboard.press("End")
    assert questions(page)[-1] == "Q449"


def test_a_search_that_finds_nothing_keeps_the_span_and_arrows_stay_in_a_long_text(opened):
    def run(tel):
        with tel.dispatch("helper"):
            tel.chat("large").start().end(usage=Usage(100, 10))
            tel.tool("read").start().end(output=LETTER * 9, error=False)

    page = opened(run)
    assert "--prices" in page.locator("#totals").inner_text()
    page.get_by_role("treeitem").last.click()
    page.locator("#search").press_sequentially("largest")
    assert "read" in chosen(page)
    page.get_by_role("button", name=re.compile("Show all")).click()
    page.keyboard.press("ArrowUp")
    assert "read" in chosen(page)


def test_on_a_phone_names_keep_their_ends_and_the_axis_is_whole(opened):
    def run(tel):
        with tel.dispatch("helper"):
            for end in ("orders", "refunds"):
                tel.tool(f"mcp__the_shops_own_server__search_in_{end}").start().end(
                    error=KeyError()
                )

    page = opened(run)
    page.set_viewport_size({"width": 390, "height": 700})
    page.keyboard.press("End")
    is_whole = """(nodes) => nodes.length > 1 && nodes.every((node) =>
      node.getBoundingClientRect().right <= node.parentElement.getBoundingClientRect().right + 1)"""
    assert page.locator(".name .end").evaluate_all(is_whole)
    assert page.locator("#axis span").evaluate_all(is_whole)
    assert page.locator(".line.error .said").inner_text() == "KeyError"


@pytest.mark.parametrize("outcome", ["rejected", "abandoned", "failed"])
def test_with_both_switches_a_call_that_did_not_succeed_has_its_arguments(opened, outcome):
    def run(tel):
        called = {"id": "c1", "type": "function", "function": {"name": "sh", "arguments": '"rm x"'}}
        with tel.dispatch("helper"):
            tel.tool("sh", call_id="c1", input={"command": "rm x"}).start().end(outcome=outcome)
            tel.chat("m", input=[{"role": "assistant", "tool_calls": [called]}]).start().end()

    page = opened(run, privacy=Privacy(content=True, tool_content=True, failed_tool_content=True))
    for row in page.get_by_role("treeitem").all()[1:]:
        row.click()
        assert "rm x" in details(page) and "not recorded" not in details(page)


def test_a_session_names_the_flag_that_would_show_more(page_of):
    page = page_of("show", SESSION, "--content")
    page.locator("#search").fill("calls")
    assert "add --tool-content" in details(page) and "Add --content" not in details(page)


def test_the_comparison_opens_on_its_verdict_and_each_case_has_an_address(page_of, tmp_path):
    for name, bad in (("old", None), ("new", 7)):
        with to_file(tmp_path / name, privacy=WITH_FAILURES) as tel:
            many_runs(tel, bad=bad)
    page = page_of("compare", tmp_path / "old", tmp_path / "new")
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.locator("#verdict").inner_text().startswith("Failed, because grounded got worse")
    assert page.locator("#chart svg").count() == 1
    assert page.evaluate("document.documentElement.scrollHeight") < 3 * 700
    page.locator("#search").fill("7? order")
    page.locator(".case:visible > summary").click()
    page.wait_for_url(re.compile("case="))
    page.reload()
    case = page.locator(".case:visible")
    old, new = (answer.bounding_box() for answer in case.locator(".answer").all())
    assert new["y"] - old["y"] < 350 and case.locator("ins").inner_text() == "Sorry."
    assert case.locator(".differs").count() == 1 and "no reason was recorded" in case.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
