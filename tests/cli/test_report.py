import json
import re

import pytest
from support.cli import runspan
from support.needs import FIXTURES, ROOT
from support.scripted import support_run

from runspan import Telemetry, Usage, export
from runspan.sinks import FileSink


@pytest.fixture
def runs(tmp_path):
    """Three runs on two prompts, in a trace file. The last has a call whose cost is unknown."""
    with Telemetry(sinks=[FileSink(tmp_path / "runs" / "trace.jsonl")]) as tel:
        for prompt, score in (("old", 0.25), ("new", 0.5), ("new", 1.0)):
            with tel.bind(labels={"prompt": prompt}), tel.workflow("day") as day:
                support_run(tel)
                if score == 1:
                    tel.chat("other").start().end(usage=Usage(7, 1))
                    tel.tool("refund").start().end(error=True)
            tel.score("helpful", score, target=str(day.ref))
    return tmp_path / "runs"


def report(*arguments):
    found = json.loads(runspan("report", *arguments, "--json").stdout)
    return found["total"], {group["key"]: group for group in found["groups"]}, found["skipped"]


def test_every_token_is_counted_once_and_unknown_is_not_zero(runs):
    total, by_model, _ = report(runs)
    assert (total["runs"], total["input_tokens"], total["cost"]) == (3, 907, 0.09)
    assert [(key, group["cost"]) for key, group in by_model.items()] == [
        ("m", 0.09),
        ("other", None),
    ]
    table = runspan("report", runs).stdout
    assert "0.0900+" in table
    assert max(map(len, table.splitlines())) <= 80


def test_late_scores_are_compared_by_label_and_failures_by_tool(runs):
    by_prompt = report(runs, "--by", "label:prompt")[1]
    means = {key: group["scores"]["helpful"]["mean"] for key, group in by_prompt.items()}
    assert means == {"new": 0.75, "old": 0.25}
    by_tool = report(runs, "--by", "tool")[1]
    assert {key: group["failed_tool_calls"] for key, group in by_tool.items()} == {
        "lookup": 0,
        "refund": 1,
    }


def test_run_in_two_files_is_counted_once(tmp_path):
    provider = export.provider("file", path=tmp_path / "spans.json")
    with Telemetry(provider, sinks=[FileSink(tmp_path / "events.jsonl")]) as tel:
        support_run(tel)
    provider.shutdown()
    total = report(tmp_path)[0]
    assert (total["runs"], total["input_tokens"]) == (1, 300)


def test_unreadable_file_is_named_and_only_nothing_read_exits_1(runs):
    (runs / "notes.txt").write_text("not a trace")
    total, _, (skipped,) = report(runs)
    assert (total["runs"], skipped["path"].endswith("notes.txt")) == (3, True)
    assert runspan("report", runs / "notes.txt").exit_code == 1


def test_since_leaves_out_what_is_older(runs):
    assert (
        report(runs, FIXTURES / "agents" / "claude-transcript.jsonl", "--since", "1h")[0]
        == (report(runs)[0])
    )


def test_times_that_a_file_does_not_tell_are_not_shown_as_zero():
    by_model = report(FIXTURES / "agents" / "claude-stream.jsonl")[1]
    assert by_model["claude-test"]["p50_s"] is None


def test_manuals_duckdb_query_runs_on_the_rows(runs, monkeypatch):
    duckdb = pytest.importorskip("duckdb")
    manual = (ROOT / "docs" / "reading.md").read_text(encoding="utf-8")
    (query,) = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    monkeypatch.chdir(runs.parent)
    runspan("report", runs, "--rows", "rows.jsonl")
    offline = {"autoinstall_known_extensions": False}
    found = duckdb.connect(config=offline).execute(query).fetchall()
    assert found == [("m", 6, 900, pytest.approx(0.09)), ("other", 1, 7, None)]


def test_prices_are_suggested_only_to_those_who_have_not_asked(runs):
    pytest.importorskip("genai_prices")
    assert "--prices" in runspan("report", runs).stdout
    assert "--prices" not in runspan("report", runs, "--prices").stdout
