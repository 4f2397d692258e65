"""Every agent's file of one story gives the same account of it."""

import copy
import json
import random

import pytest
from support.cli import runspan
from support.mutating import places
from support.sessions import ANSWER, SESSIONS
from support.traced import outcome

from runspan.importers import FormatError, import_file
from runspan.testing import check_trace

ODD = [None, True, -1, 1.5, 2**64, "", "x", "\ud83e", [], [None], {}, {"type": []}]

every_format = pytest.mark.parametrize("name", SESSIONS)


@pytest.fixture
def saved(tmp_path):
    def save(records, between=""):
        path = tmp_path / "session.jsonl"
        path.write_text(f"\n{between}".join(map(json.dumps, records)) + "\n")
        return path

    return save


def of_kind(cap, kind):
    return [span for span in cap.spans if span.attributes["runspan.scope"] == kind]


@every_format
def test_story_is_told_truly(cap, tel, saved, name):
    agent, records = SESSIONS[name]
    assert import_file(tel, saved(records)).format == name
    check_trace(cap.spans)
    (tool,) = of_kind(cap, "tool")
    assert (outcome(tool), tool.attributes["process.exit.code"]) == ("failed", 1)
    assert len(of_kind(cap, "chat")) == 2
    run = cap.attributes(f"invoke_agent {agent}")
    assert (run["runspan.outcome"], ANSWER in run["gen_ai.output.messages"]) == ("done", True)
    total = [cap.spans[-1].attributes.get(f"runspan.usage.{s}_tokens") for s in ("input", "output")]
    assert total == ([None, None] if agent == "iflow" else [300, 30])


@every_format
def test_report_agrees_with_the_spans(saved, name):
    total = json.loads(runspan("report", saved(SESSIONS[name][1]), "--json").stdout)["total"]
    assert (total["model_calls"], total["tool_calls"], total["failed_tool_calls"]) == (2, 1, 1)
    assert total["output_tokens"] == (None if name == "iflow-transcript" else 30)


@pytest.mark.parametrize(
    ("name", "lines"),
    [("copilot-events", 4), ("pi-session", 3), ("opencode-run", 2), ("qwen-transcript", 2)],
)
def test_session_that_stops_in_mid_step_is_not_done(cap, tel, saved, name, lines):
    agent, records = SESSIONS[name]
    import_file(tel, saved(records[:lines]))
    assert outcome(cap.span(f"invoke_agent {agent}")) == "abandoned"


def test_wait_for_approval_is_not_the_tools_time(cap, tel, saved):
    import_file(tel, saved(SESSIONS["copilot-events"][1]))
    (tool,) = of_kind(cap, "tool")
    assert tool.end_time - tool.start_time == 10**9


@every_format
def test_bad_lines_cost_nothing_else(traced, saved, name):
    clean, damaged = traced(), traced()
    import_file(clean.telemetry, saved(SESSIONS[name][1]))
    report = import_file(damaged.telemetry, saved(SESSIONS[name][1], between='{"type": "us\n'))
    assert (damaged.tree(), report.unreadable) == (clean.tree(), len(SESSIONS[name][1]) - 1)


@every_format
@pytest.mark.slow
def test_any_field_may_hold_anything(cap, tel, saved, name):
    draw = random.Random(0)
    for _ in range(150):
        records = copy.deepcopy(SESSIONS[name][1])
        holder, key = draw.choice(list(places(records)))
        holder[key] = draw.choice(ODD)
        path = saved(records)
        try:
            import_file(tel, path)
        except FormatError as refusal:
            assert "line" in str(refusal)
        assert runspan("report", path).exit_code in (0, 1)
    assert all(span.end_time >= span.start_time for span in cap.spans)
    assert [fault for fault in cap.reported() if " failed with " in fault] == []


def test_refusal_names_the_file_the_line_the_cause_and_the_formats(tmp_path):
    (tmp_path / "notes.txt").write_text("\nDear diary\n")
    said = " ".join(runspan("show", tmp_path / "notes.txt").stderr.split())
    assert all(part in said for part in ("notes.txt", "line 2", "not JSON", "pi-session"))
