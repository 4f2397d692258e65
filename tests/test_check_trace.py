import pytest
from opentelemetry.trace import Status, StatusCode
from support.scripted import everything, support_run

from runspan._core.spans import changed
from runspan.testing import check_trace

INPUT, OUTPUT = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"


@pytest.mark.parametrize("run", [support_run, everything])
def test_true_trace_passes(cap, tel, run):
    run(tel)
    assert check_trace(cap.spans) is None


@pytest.mark.parametrize(
    ("name", "change", "rule"),
    [
        ("invoke_agent helper", {INPUT: 300}, "tokens_counted_twice"),
        ("invoke_agent helper", {"runspan.usage.input_tokens": 299}, "wrong_total"),
        ("chat m", {INPUT: 0, OUTPUT: 0}, "unknown_as_zero"),
        ("chat m", {"runspan.response.cached": True}, "cached_with_tokens"),
        ("chat m", {"gen_ai.usage.cache_read.input_tokens": 999}, "parts_exceed_whole"),
        ("chat m", {"gen_ai.input.messages": '[{"role": "us'}, "bad_content"),
        ("chat m", {"runspan.outcome": "paused"}, "untrue_outcome"),
        ("execute_tool lookup", {"runspan.outcome": "failed"}, "untrue_outcome"),
        ("execute_tool lookup", {"note": "sk-proj-" + "Zq7Xk2Vw9Jm4" * 4}, "leaked_credential"),
    ],
)
def test_each_broken_rule_is_named(cap, tel, name, change, rule):
    support_run(tel)
    spans = [
        changed(span, attributes={**span.attributes, **change}) if span.name == name else span
        for span in cap.spans
    ]
    with pytest.raises(AssertionError, match=f"{rule}: {name}"):
        check_trace(spans)


def test_total_that_hides_a_missing_call_is_named(cap, tel):
    with tel.task("t"):
        tel.chat("m", provider="openai").start().end()
    chat, task = cap.spans
    check_trace([chat, task])
    silent = {key: value for key, value in task.attributes.items() if "complete" not in key}
    with pytest.raises(AssertionError, match="wrong_total"):
        check_trace([chat, changed(task, attributes=silent)])


def test_doubled_orphaned_and_wrongly_red_spans_are_all_named(cap, tel):
    support_run(tel)
    *rest, root = [span for span in cap.spans if span.name != "attempt"]
    red = changed(root, status=Status(StatusCode.ERROR))
    with pytest.raises(AssertionError) as raised:
        check_trace([*rest, rest[0], red])
    assert all(rule in str(raised.value) for rule in ("duplicate", "broken_parent", "untrue"))
