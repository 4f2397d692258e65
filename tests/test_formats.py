"""What version 1 of each format wrote must open, whole, for ever. Never edit these fixtures."""

import json
import re
import shutil

import pytest
from support.cli import imported, spans_of
from support.needs import FIXTURES
from support.scripted import ANSWER, QUESTION, support_run
from support.traced import shape

from runspan import config, evaluators
from runspan._core.spans import changed
from runspan.sinks import AuditLog, verify

FORMATS = FIXTURES / "formats"  # written by 0.1.0
SECOND, THIRD = FORMATS / "0.2.0", FORMATS / "0.3.0"


def as_written_today(span):
    """Since 0.3.0 tool values are in the conventions' attributes, and a late score has a user."""
    attributes = dict(span.attributes)
    for field, wrapper in (("arguments", "input"), ("result", "result")):
        if (text := attributes.pop(f"runspan.tool.{field}.content", None)) is not None:
            is_text = attributes[f"runspan.tool.{field}.type"] == "string"
            wrapped = {wrapper: text if is_text else json.loads(text)}
            attributes[f"gen_ai.tool.call.{field}"] = json.dumps(wrapped, separators=(",", ":"))
    if span.name == "runspan.evaluation" and span.parent:
        attributes |= {"runspan.principal.id": "ann", "runspan.tenant.id": "acme"}
    return changed(span, attributes=attributes)


@pytest.mark.parametrize(
    "name", ["trace-1.jsonl", "recording-1.json", "0.2.0/trace.jsonl", "0.2.0/recording.json"]
)
def test_file_replays_as_the_spans_of_its_run(tmp_path, name):
    replayed = imported(tmp_path, FORMATS / name, "--content", "--tool-content")
    written = spans_of((FORMATS / name).with_name("spans.otlp.json"))
    assert shape(replayed) == shape(map(as_written_today, written))


@pytest.mark.parametrize("name", ["trace.jsonl", "recording.json", "spans.otlp.json"])
def test_what_the_second_release_wrote_is_a_whole_run(name):
    (run,) = evaluators.runs(SECOND / name)
    assert (run.question, run.answer, run.labels) == (QUESTION, ANSWER, {"prompt": "v1"})
    assert [call.result for call in run.tool_calls] == [{"state": "sent"}, "Returns are free."]
    assert (run.usage.input, run.usage.output, run.usage.cost) == (300, 30, 0.03)
    assert [score.words for score in run.scores] == ["grounded 0.5 partly", "helpful 1"]


def test_the_second_releases_audit_log_token_and_config_still_work(traced, tmp_path):
    lines = (SECOND / "audit.jsonl").read_text(encoding="utf-8").splitlines()
    assert verify(SECOND / "audit.jsonl").records_checked == len(lines) - 1
    cap = traced(ref_key="fixture")
    cap.telemetry.dispatch("resumed", parent=(SECOND / "token.txt").read_text()).start().end()
    (earlier,), (resumed,) = evaluators.runs(SECOND / "trace.jsonl"), evaluators.runs(cap.spans)
    assert (resumed.trace_id, resumed.principal) == (earlier.trace_id, "ann")
    with config.load(shutil.copy(SECOND / "config.yaml", tmp_path)) as tel:
        support_run(tel)
    (run,) = evaluators.runs(tmp_path / "out")
    assert (run.question, run.tool_calls[0].result) == (None, {"state": "sent"})


@pytest.mark.parametrize("name", ["trace.jsonl", "recording.json", "spans.otlp.json"])
def test_what_the_third_release_wrote_is_a_whole_run_that_is_not_judged_again(tel, name):
    def correct(run):
        raise AssertionError("a judge of this name has scored it")

    (run,) = evaluators.runs(THIRD / name)
    assert (run.question, run.answer, run.labels) == (QUESTION, ANSWER, {"prompt": "v1"})
    assert (run.outcome, run.usage.input, run.usage.cost) == ("done", 300, 0.03)
    assert sorted(score.words for score in run.scores) == ["correct 1", "helpful 0", "tone warm"]
    assert evaluators.evaluate_runs(tel, [run], [correct]) == []


def test_the_third_releases_audit_log_token_and_config_still_work(traced, tmp_path):
    assert verify(THIRD / "audit.jsonl").records_checked > 20
    cap = traced(ref_key="fixture")
    cap.telemetry.dispatch("resumed", parent=(THIRD / "token.txt").read_text()).start().end()
    (earlier,), (resumed,) = evaluators.runs(THIRD / "trace.jsonl"), evaluators.runs(cap.spans)
    assert (resumed.trace_id, resumed.session) == (earlier.trace_id, earlier.session)
    with config.load(shutil.copy(THIRD / "config.yaml", tmp_path)) as tel:
        support_run(tel)
    assert [run.question for run in evaluators.runs(tmp_path / "out")] == [QUESTION]


def test_audit_log_verifies_as_a_file_and_a_bundle_and_is_continued(tel, tmp_path):
    bundle = json.loads((FORMATS / "audit-bundle-1.json").read_bytes())
    assert verify(bundle).records_checked == len(bundle["records"]) > 50
    path = shutil.copy(FORMATS / "audit-1.jsonl", tmp_path)
    assert verify(path, final_hash=bundle["final_hash"])
    tel.attach(AuditLog(path))
    support_run(tel)
    tel.close()
    assert verify(path).records_checked == len(bundle["records"]) + 19


def test_token_still_continues_its_run(traced):
    cap, token = traced(ref_key="fixture"), (FORMATS / "token-1.txt").read_text()
    cap.telemetry.dispatch("resumed", parent=token).start().end()
    (paused,) = [s for s in spans_of(FORMATS / "spans.otlp.json") if s.name == "invoke_agent a"]
    assert cap.spans[0].parent[:2] == paused.context[:2]
    for key in ("gen_ai.conversation.id", "runspan.principal.id", "runspan.tenant.id"):
        assert cap.spans[0].attributes[key] == paused.attributes[key]


def test_config_still_loads(tmp_path):
    with config.load(shutil.copy(FORMATS / "config-1.yaml", tmp_path)) as tel:
        support_run(tel)
    assert {name: sink.delivered for name, sink in tel.stats().sinks.items()} == {
        "trace": 8,
        "otlp": 18,
        "audit": 18,
        "console": 0,
    }


@pytest.mark.parametrize("name", ["trace-1.jsonl", "recording-1.json"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"cache_read"', '"later_field":3,"cache_read"'),
        ('"phase"', '"later"'),
        ('"attempt"(?!:)', '"later"'),
        ('"quota"', '"later"'),
    ],
)
def test_what_a_later_release_adds_costs_no_span_and_no_token(tmp_path, name, old, new):
    text, replaced = re.subn(old, new, (FORMATS / name).read_text(encoding="utf-8"))
    assert replaced
    (tmp_path / name).write_text(text, encoding="utf-8")

    def essence(spans):
        keys = ("runspan.outcome", "gen_ai.usage.input_tokens")
        return {s.context.span_id: [s.attributes.get(key) for key in keys] for s in spans}

    expected = essence(spans_of(FORMATS / "spans.otlp.json"))
    assert essence(imported(tmp_path, tmp_path / name)) == expected


def test_later_outcome_is_not_taken_for_done(tmp_path):
    text = (FORMATS / "trace-1.jsonl").read_text(encoding="utf-8")
    (tmp_path / "trace").write_text(text.replace('"failed"', '"later"'), encoding="utf-8")
    outcomes = [s.attributes.get("runspan.outcome") for s in imported(tmp_path, tmp_path / "trace")]
    assert outcomes.count("abandoned") == text.count('"outcome":"failed"') > 0
