"""Reading many saved runs, judging them, and opening them as a page."""

import shutil
import tempfile
import time
from pathlib import Path

import runspan
from benchmarks.measuring import Figure, Unavailable, interleaved
from benchmarks.processes import LOADS, used
from runspan import Privacy, Usage, evaluators

READS = """
import sys
from runspan import evaluators
assert all(run.answer for run in evaluators.runs(sys.argv[1]))
"""
COUNTS = """
import sys
from runspan import evaluators
assert sum(each.usage.input for each in getattr(evaluators, sys.argv[1])(sys.argv[2]))
"""
KEYSTROKE = """(typed) => {
  const box = document.getElementById("search"), start = performance.now();
  box.value = typed;
  box.dispatchEvent(new Event("input"));
  document.body.getBoundingClientRect();
  return performance.now() - start;
}"""


def write_runs(path, runs, *, turns=2, words=100):
    """Each run has an agent, and in each turn a model call and a tool call."""
    text = "word " * words
    with runspan.connect(
        "file", path=path, privacy=Privacy(content=True, tool_content=True)
    ) as tel:
        for number in range(runs):
            with tel.dispatch("helper", input=f"Question {number}") as agent:
                for _ in range(turns):
                    chat = tel.chat("m", provider="openai", input=text).start()
                    chat.end(output=text, usage=Usage(input=100, output=10))
                    tel.tool("lookup", input={"order": number}).start().end(output=text)
                agent.record(output=text)
            if number % 100 == 0:
                tel.flush(60)


def judging(size):
    with tempfile.TemporaryDirectory() as folder:
        many, few, judges = (Path(folder, name) for name in ("many", "few", "judges.py"))
        write_runs(many, size(10_000))
        write_runs(few, size(1_000))
        judges.write_text("def says(run): return bool(run.answer)")

        def evaluated(path):
            (out := Path(folder, "scores")).unlink(missing_ok=True)
            return used(
                "-m", "runspan", "evaluate", path, "--with", f"{judges}:says", "--otlp-json", out
            )

        samplers = [
            lambda: evaluated(many).seconds,
            lambda: used("-m", "runspan", "report", many).seconds,
            lambda: used("-c", LOADS, many).seconds,
        ]
        evaluate, report, loads = interleaved(samplers, size(3, 1))
        yield Figure(
            "`runspan report` of 10,000 runs / `json.loads` of its lines", report, loads, "s"
        )
        yield Figure("`runspan evaluate` of them / `runspan report`", evaluate, report, "s")
        peaks = (evaluated(path).megabytes for path in (many, few))
        yield Figure("Its peak memory / with 1,000 runs", *peaks, "MB")


def waiting(size):
    with tempfile.TemporaryDirectory() as folder:
        write_runs(path := Path(folder, "runs"), size(160))
        runs = list(evaluators.runs(path))

        def waits(run):
            time.sleep(0.05)
            return True

        def elapsed(workers):
            with runspan.connect("file", path=Path(folder, "scores")) as tel:
                start = time.monotonic()
                evaluators.evaluate_runs(tel, runs, [waits], workers=workers)
                return time.monotonic() - start

        yield Figure("A judge that waits, one worker by the clock / 8", elapsed(1), elapsed(8), "s")


def reading(size):
    with tempfile.TemporaryDirectory() as folder:
        write_runs(path := Path(folder, "runs"), size(22_000), words=460)
        megabytes = path.stat().st_size / 1e6
        for name, program in (
            ("`evaluators.runs`", ("-c", READS)),
            ("`runspan report`", ("-m", "runspan", "report")),
        ):
            yield Figure(
                f"Peak memory of {name} / its file", used(*program, path).megabytes, megabytes, "MB"
            )


def sessions(size):
    with tempfile.TemporaryDirectory() as folder:
        with runspan.connect("file", path=(path := Path(folder, "runs"))) as tel:
            for number in range(count := size(100_000)):
                with tel.dispatch("helper", session=f"chat-{number % max(count // 4, 1)}"):
                    tel.chat("m").start().end(usage=Usage(input=100, output=10))
        of_sessions, of_runs = (used("-c", COUNTS, name, path) for name in ("sessions", "runs"))
    times, peaks = ((of_sessions[field], of_runs[field]) for field in (0, 1))
    yield Figure("`evaluators.sessions` of 100,000 runs / `evaluators.runs`", *times, "s")
    yield Figure("Its peak memory / that of `evaluators.runs`", *peaks, "MB")


def page(size):
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        raise Unavailable("needs playwright") from None
    if not (chromium := shutil.which("chromium")):
        raise Unavailable("needs chromium")
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        path, out = Path(folder, "runs"), Path(folder, "runs.html")
        write_runs(path, size(1_000), turns=25)
        written = used("-m", "runspan", "show", path, "--html", out)
        browser = driver.chromium.launch(executable_path=chromium, args=quiet)

        def opened():
            tab, start = browser.new_page(), time.monotonic()
            tab.goto(out.as_uri())
            tab.locator("td.question").last.wait_for()
            return time.monotonic() - start

        (opening,) = interleaved([opened], size(3, 1))
        yield Figure("Opening a page of 51,000 spans / writing it", opening, written.elapsed, "s")
        write_runs(many := Path(folder, "many"), size(3_000))
        used("-m", "runspan", "show", many, "--html", (listed := Path(folder, "many.html")))
        (tab := browser.new_page()).goto(listed.as_uri())
        slowest = max(tab.evaluate(KEYSTROKE, "word question 27"[:end]) for end in range(1, 17))
        yield Figure("The slowest keystroke in a list of 3,000 runs / 0.1 s", slowest, 100, "ms")
        sizes = written.megabytes, out.stat().st_size / 1e6
        yield Figure("Peak memory of writing it / the page", *sizes, "MB")


ROWS = [judging, waiting, reading, sessions, page]
