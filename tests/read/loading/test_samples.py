"""Real captures of each agent, against the figures that were worked out from them."""

import json
from collections import Counter

import pytest
from support.cli import imported
from support.needs import SHARED, shared

from runspan import evaluators
from runspan.importers import Feed

EXPECTED = SHARED / "samples" / "expected.json"
SAMPLES = list(json.loads(EXPECTED.read_bytes())) if EXPECTED.exists() else ["absent"]
TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read.input_tokens",
    "cache_write_tokens": "cache_write.input_tokens",
}


def of_kind(spans, kind):
    return [span for span in spans if span.attributes["runspan.scope"] == kind]


@pytest.mark.parametrize("sample", SAMPLES)
def test_sample_gives_its_figures(tmp_path, sample):
    spans = imported(tmp_path, shared("samples", sample))
    expected = json.loads(EXPECTED.read_bytes())[sample]
    expected |= expected.get("with_sub_agent_files", {})
    chats, tools = of_kind(spans, "chat"), of_kind(spans, "tool")
    assert len(chats) == (expected["model_calls"] or 0)
    assert Counter(tool.attributes["gen_ai.tool.name"] for tool in tools) == expected["tool_calls"]
    assert sum(not tool.status.is_ok for tool in tools) == expected["failed_tool_calls"]
    tool_ids = {tool.context.span_id for tool in tools}
    started = [s for s in of_kind(spans, "dispatch") if s.parent and s.parent.span_id in tool_ids]
    assert len(started) == expected["sub_agents"]
    roots = [span for span in spans if span.parent is None]
    for name, key in TOKENS.items():
        calls, reported = expected[name] or 0, (expected["reported_totals"] or {}).get(name) or 0
        total = sum(root.attributes.get(f"runspan.usage.{name}", 0) for root in roots)
        assert total == max(calls, reported)
        if chats or not name.startswith("cache"):  # The conventions give an agent no cache counts.
            assert sum(span.attributes.get(f"gen_ai.usage.{key}", 0) for span in spans) == total
    assert evaluators.check(spans) == []


@pytest.mark.parametrize(
    "sample", [s for s in SAMPLES if s.startswith(("claude-stream", "absent"))]
)
def test_sdk_messages_give_the_spans_of_the_lines_that_they_were_parsed_from(traced, sample):
    parser = pytest.importorskip("claude_agent_sdk._internal.message_parser")
    records = [json.loads(line) for line in shared("samples", sample).read_bytes().splitlines()]
    messages = [parser.parse_message(record) for record in records]
    found = []
    for items in (records, filter(None, messages)):
        cap = traced()
        with Feed(cap.telemetry) as feed:
            for item in items:
                feed.feed(item)
        tokens = [cap.total(f"{p}.usage.output_tokens") for p in ("gen_ai", "runspan")]
        found.append(([span.name for span in cap.spans], cap.tree().split("\n")[0], tokens))
    assert found[0] == found[1]
