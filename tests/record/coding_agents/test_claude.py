"""What Claude Code's files say in ways of their own."""

import json

import pytest
from support.imports import (
    START,
    imported,
    of,
    printed,
    prompts,
    result,
    roots,
    stamp,
    user,
    write,
)
from support.needs import shared


def assistant(second, tool=None, **input):
    block = {"type": "tool_use", "id": "t1", "name": tool, "input": input}
    message = {
        "id": f"msg_{second}",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": [block if tool else {"type": "text", "text": "Done"}],
        "stop_reason": "tool_use" if tool else "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }
    return {"type": "assistant", "timestamp": stamp(second), "message": message}


def chained(*records, session="s1", agent=None):
    ids = [None, *(f"{session}-{agent}-{index}" for index in range(len(records)))]
    shared = {"sessionId": session, "isSidechain": bool(agent), "version": "2.1.160"}
    shared |= {"agentId": agent} if agent else {}
    return [
        {"parentUuid": before, "uuid": own, **shared, **record}
        for before, own, record in zip(ids, ids[1:], records, strict=False)
    ]


def test_claude_retry_has_its_number_its_delay_and_its_cause():
    spans = imported(shared("samples") / "claude-transcript/rate-limit-retries.jsonl")
    asked = prompts(spans, "claude-code")[1]
    within = [span for span in spans if asked.id in (s.id for s in (span, *span.above()))]
    retries = [fields for span in within for name, fields in span.events if name == "runspan.retry"]
    assert [retry["runspan.retry.attempt"] for retry in retries] == [1, 2, 3, 4, 5]
    assert retries[0]["runspan.retry.max_attempts"] == 10
    assert retries[0]["runspan.retry.delay_s"] == pytest.approx(0.535, abs=0.001)
    assert retries[0]["runspan.retry.error_type"] == "rate_limit_error"


def test_claude_local_command_is_not_an_unanswered_prompt(tmp_path):
    command = user(5, "<command-name>/cost</command-name>")
    output = user(5, "<local-command-stdout>$0.01</local-command-stdout>")
    spans = imported(
        write(tmp_path / "s1.jsonl", *chained(user(0, "Hi"), assistant(1), command, output))
    )
    assert [span.outcome for span in roots(spans) + of(spans, "dispatch")] == ["done", "done"]


def test_claude_session_that_stops_after_a_tool_result_is_abandoned(tmp_path):
    records = chained(user(0, "Hi"), assistant(1, "Read"), result(2))
    spans = imported(write(tmp_path / "s1.jsonl", *records))
    assert [span.outcome for span in roots(spans) + of(spans, "dispatch")] == ["abandoned"] * 2
    assert [tool.outcome for tool in of(spans, "tool")] == ["done"]


@pytest.mark.parametrize(
    ("tool", "detail", "seconds"),
    [
        ("WebFetch", {"code": 200, "durationMs": 2500}, 2.5),
        ("WebSearch", {"query": "q", "durationSeconds": 2.5}, 2.5),
        ("Bash", {"stdout": "Fine"}, 90),  # the file cannot tell
    ],
    ids=["milliseconds", "seconds", "neither"],
)
def test_claude_tool_that_states_its_duration_leaves_out_the_wait(tmp_path, tool, detail, seconds):
    records = chained(user(0, "Hi"), assistant(1, tool), result(91, detail), assistant(92))
    (span,) = of(imported(write(tmp_path / "s1.jsonl", *records)), "tool")
    assert (span.seconds, span.end / 1e9 - START) == pytest.approx((seconds, 91), abs=0.01)


def test_claude_tool_that_was_rejected_took_no_time():
    spans = imported(shared("samples") / "claude-transcript/rejected-and-interrupted.jsonl")
    rejected, ran = of(spans, "tool")
    assert (rejected.outcome, rejected.is_error) == ("rejected", False)
    assert (rejected.seconds, ran.seconds) == pytest.approx((0, 31.174), abs=0.01)


def test_claude_result_written_before_its_call_still_ends_it(tmp_path):
    asked, call, answer, last = chained(
        user(0, "Hi"), assistant(1, "Read"), result(2, is_error=True), assistant(3)
    )
    spans = imported(write(tmp_path / "s1.jsonl", asked, answer, call, last))
    (tool,) = of(spans, "tool")
    assert (tool.outcome, tool.seconds) == ("failed", pytest.approx(1, abs=0.01))
    assert [span.outcome for span in of(spans, "dispatch")] == ["done"]


def test_claude_workflow_has_its_agents_under_the_call_that_launched_it(tmp_path):
    launched = {"status": "async_launched", "taskId": "w1", "runId": "wf_6ce8adcf-32f"}
    launched["transcriptDir"] = "/elsewhere/s1/subagents/workflows/wf_6ce8adcf-32f"
    records = chained(user(0, "Hi"), assistant(1, "Workflow"), result(2, launched), assistant(3))
    main = write(tmp_path / "s1.jsonl", *records)
    folder = tmp_path / "s1/subagents/workflows/wf_6ce8adcf-32f"
    write(folder / "journal.jsonl", {"type": "started", "key": "v2:0", "agentId": "a4"})
    for second in (4, 5):
        steps = chained(user(2, "Review"), assistant(second), agent=f"a{second}")
        write(folder / f"agent-a{second}.jsonl", *steps)
    for path in (main, tmp_path):
        spans = imported(path)
        (root,), (tool,) = roots(spans), of(spans, "tool")
        assert sum(agent.parent_id == tool.id for agent in of(spans, "dispatch")) == 2
        assert root["runspan.usage.input_tokens"] == 400


def test_claude_agent_file_beside_the_session_joins_only_its_own_session(tmp_path):
    main = write(
        tmp_path / "s1.jsonl", *chained(user(0, "Hi"), assistant(1, "Task", prompt="Look"))
    )
    write(tmp_path / "agent-a1.jsonl", *chained(user(2, "Look"), assistant(3), agent="a1"))
    other = chained(user(2, "Look"), assistant(4), session="s2", agent="a0")
    write(tmp_path / "agent-a0.jsonl", *other)
    spans = imported(main)
    (root,), (tool,) = roots(spans), of(spans, "tool")
    assert sum(agent.parent_id == tool.id for agent in of(spans, "dispatch")) == 1
    assert {chat["gen_ai.response.id"] for chat in of(spans, "chat")} == {"msg_1", "msg_3"}
    assert root["runspan.usage.input_tokens"] == 200


def test_claude_cost_given_as_text_is_kept(tmp_path):
    ending = {"type": "result", "subtype": "success", "is_error": False, "total_cost_usd": "0.0125"}
    records = ({"type": "system", "subtype": "init"}, assistant(1), ending)
    path = write(tmp_path / "run.jsonl", *({**record, "session_id": "s1"} for record in records))
    assert [root.get("runspan.usage.cost") for root in roots(imported(path))] == [0.0125]


def test_claude_one_hour_cache_writes_are_kept_apart(tmp_path):
    reply = assistant(1)
    split = {"ephemeral_5m_input_tokens": 2_000, "ephemeral_1h_input_tokens": 6_000}
    reply["message"]["usage"] |= {"cache_creation_input_tokens": 8_000, "cache_creation": split}
    path = write(tmp_path / "s1.jsonl", *chained(user(0, "Hi"), reply, reply))
    printed("import", path, "--trace", out := tmp_path / "trace.jsonl")
    lines = map(json.loads, out.read_text().splitlines())
    (usage,) = [line["event"]["payload"]["usage"] for line in lines if line["kind"] == "chat.ended"]
    assert [usage.get(key) for key in ("input", "cache_write", "cache_write_1h")] == [
        8_100,
        8_000,
        6_000,
    ]


def test_claude_call_that_auto_mode_denies_is_rejected(tmp_path):
    denied = result(2, is_error=True)
    denied["message"]["content"][0]["content"] = (
        "Permission for this action was denied by the Claude Code auto mode classifier."
    )
    records = chained(user(0, "Hi"), assistant(1, "Bash"), denied, assistant(3))
    (tool,) = of(imported(write(tmp_path / "s1.jsonl", *records)), "tool")
    assert tool.outcome == "rejected"
