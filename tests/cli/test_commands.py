import json
import os
import shutil

import pytest
from support.cli import imported, runspan, spans_of
from support.needs import FIXTURES, python

from runspan.export import JsonFileExporter

AGENTS = FIXTURES / "agents"
STREAM = AGENTS / "claude-stream.jsonl"


def test_demo_draws_a_run_with_a_retry_and_a_late_score():
    done = runspan("demo")
    assert done.exit_code == 0
    for text in ("invoke_workflow support", "failed: TimeoutError", "helpful 1 (late)"):
        assert text in done.stdout


def test_every_output_gets_the_run(tmp_path, http):
    (tmp_path / "c.yaml").write_text("observability: {observers: [{uses: jsonl}]}")
    outputs = ["--trace", tmp_path / "t", "--config", tmp_path / "c.yaml", "--endpoint", http.url]
    assert len(imported(tmp_path, STREAM, *outputs)) == len(http.spans) == 11
    assert (tmp_path / "t").read_text().split() == (
        tmp_path / "runspan-trace.jsonl"
    ).read_text().split()
    assert b"SAID" not in (tmp_path / "out.json").read_bytes()


def test_import_takes_folders_and_standard_input(tmp_path):
    assert sum(span.parent is None for span in imported(tmp_path, AGENTS)) == 5
    done = python(
        "-m", "runspan", "import", "-", "--otlp-json", "-", input=STREAM.read_text("utf-8")
    )
    (tmp_path / "printed").write_text(done.stdout, "utf-8")
    assert all(map(json.loads, done.stdout.splitlines()))
    assert len(spans_of(tmp_path / "printed")) == 11


@pytest.mark.parametrize("command", ["import", "show", "check", "verify"])
@pytest.mark.parametrize("data", [None, b"", b"hello\n", b"\x89PNG\r\n\x1a\n\xff\xfe"])
def test_missing_empty_or_unknown_file_is_one_line_and_exit_1(tmp_path, command, data):
    if data is not None:
        (tmp_path / "input").write_bytes(data)
    done = runspan(command, tmp_path / "input")
    (line,) = done.output.splitlines()
    assert (done.exit_code, "input" in line) == (1, True)


def test_unreadable_line_is_reported_and_the_rest_is_kept(tmp_path):
    (tmp_path / "in").write_bytes(STREAM.read_bytes().replace(b"\n", b"\n{oops\n", 1))
    done = runspan("import", tmp_path / "in", "--otlp-json", tmp_path / "out")
    assert (done.exit_code, len(spans_of(tmp_path / "out"))) == (0, 11)
    assert "1 unreadable line (2)" in done.stderr


def test_output_never_overwrites_an_input(tmp_path):
    path = shutil.copy(STREAM, tmp_path / "in")
    assert runspan("import", path, "--otlp-json", path).exit_code == 2
    assert path.read_bytes() == STREAM.read_bytes()


def test_wrong_usage_exits_2():
    assert runspan("import").exit_code == runspan("demo", "--profile", "x").exit_code == 2


@pytest.fixture
def show(cap, tmp_path):
    def drawn(*options):
        JsonFileExporter(tmp_path / "spans").export(cap.spans)
        done = runspan("show", tmp_path / "spans", *options, env={"COLUMNS": "80"})
        (tmp_path / "spans").unlink()
        assert done.exit_code == 0
        return done.stdout

    return drawn


def test_show_has_outcomes_tokens_cost_and_a_summary_in_80_columns():
    drawing = runspan("show", STREAM, env={"COLUMNS": "80"}).stdout
    assert max(map(len, drawing.splitlines())) <= 80
    for text in ("failed", "3000/45", "cost 0.05", "estimated", "3,000 in, 45 out", "claude-test"):
        assert text in drawing
    assert "\x1b" not in drawing


def test_show_filters_and_folds(tel, show):
    with tel.workflow("w"):
        for index in range(50):
            with tel.task("same"):
                tel.tool("inner").start().end(error=index == 30)
    assert show().count("task same") < 10 < show("--no-fold").count("task same") == 50
    assert "failed" in show().partition("Slowest")[0]
    assert show("--failed").partition("Slowest")[0].count("task same") == 1
    assert {span["depth"] for span in json.loads(show("--json", "--depth", 2))["spans"]} == {0, 1}


def test_show_prints_escape_codes_and_markup_as_text(cap, tel, show):
    with cap.provider.get_tracer("other").start_as_current_span("\x1b]0;x\x07\x9b"):
        tool = tel.tool("[red]a[/]").start()
        tool.end(error="\x1b[2J\rboom")
        tel.score("\x1b[1m", label="\u202e", target=tool)
    assert "[red]a[/]" in show()
    for drawing in (show(), show("--json")):
        assert drawing.replace("\n", "").isprintable()


def test_show_draws_in_ascii_where_the_output_is_not_unicode():
    settings = os.environ | {"PYTHONIOENCODING": "ascii"}
    drawing = python("-m", "runspan", "show", STREAM, env=settings).stdout
    assert ("+ turn" in drawing, "?" in drawing) == (True, False)
