"""What today's coding agents write that is easy to misread."""

import json

import pytest
from support.cli import runspan
from support.files import (
    ANSWER,
    ONE_RUN,
    QUESTION,
    conversation,
    gemini,
    iso,
    ms,
    outcomes,
    printed,
    total,
)

from runspan import connect
from runspan.events import UsageReport


def opencode(*messages):
    return {"info": {"id": "ses_1", "time": {"created": ms(0)}}, "messages": list(messages)}


def opencode_prompt(at, part):
    info = {"role": "user", "id": f"msg_{at}", "time": {"created": ms(at)}}
    return {"info": info, "parts": [part]}


def opencode_reply(at, tokens, parts):
    info = {"role": "assistant", "id": f"msg_{at}", "modelID": "gpt-5", "providerID": "openai"}
    times = {"created": ms(at), "completed": ms(at + 1)}
    return {"info": {**info, "time": times, "tokens": tokens, "cost": 0}, "parts": parts}


def opencode_answer(at, **counts):
    tokens = {"input": 20, "cache": {"read": 100, "write": 0}, **counts}
    finish = {"type": "step-finish", "reason": "stop", "tokens": tokens, "cost": 0.01}
    text = {"type": "text", "text": ANSWER}
    return opencode_reply(at, tokens, [{"type": "step-start"}, text, finish])


def test_opencodes_reasoning_is_counted_once(saved):
    """`total` says whether `output` has the reasoning in it. In 1.2 it has, for OpenAI's models."""
    export = opencode(
        opencode_prompt(1, {"type": "text", "text": QUESTION}),
        opencode_answer(2, output=30, reasoning=25, total=150),
        opencode_answer(4, output=5, reasoning=25, total=150),
    )
    assert total(saved(export, indent=2), "output_tokens") == {"output_tokens": 60}


def test_a_gemini_prompt_whose_last_reply_is_empty_is_abandoned(saved):
    """A reply is written before its tools have finished, so one that was killed has neither."""
    tokens = {"input": 120, "output": 30, "cached": 0, "thoughts": 0, "tool": 0, "total": 150}
    reply = {"type": "gemini", "content": "", "model": "gemini-2.5-pro", "tokens": tokens}
    path = saved(
        {"sessionId": "s-1", "projectHash": "ab12", "startTime": iso(0), "kind": "main"},
        {"id": "m1", "timestamp": iso(1), "type": "user", "content": [{"text": QUESTION}]},
        {"id": "m2", "timestamp": iso(2), **reply},
    )
    assert outcomes(path, "dispatch") == ["abandoned"]


def test_what_pi_prints_with_mode_json_is_read(saved):
    """It begins with a saved session's header, and then has events in place of entries."""
    usage = {"input": 120, "output": 30, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 150}
    asked = {"type": "toolCall", "id": "call_1", "name": "read", "arguments": {"path": "a.txt"}}
    reply = {"provider": "openai", "model": "gpt-5", "usage": usage, "stopReason": "toolUse"}
    result = {"toolCallId": "call_1", "toolName": "read", "isError": True}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
        {"role": "assistant", "content": [asked], **reply},
        {"role": "toolResult", "content": [{"type": "text", "text": "No such file"}], **result},
    ]
    path = saved(
        {"type": "session", "version": 3, "id": "s-1", "timestamp": iso(0), "cwd": "/shop"},
        {"type": "agent_start"},
        {"type": "turn_start"},
        *(
            {"type": kind, "message": {**message, "timestamp": ms(at)}}
            for at, message in enumerate(messages, 1)
            for kind in ("message_start", "message_end")
        ),
        {"type": "turn_end"},
        {"type": "agent_end"},
    )
    assert total(path) == ONE_RUN


def entries(*records):
    """Records as Claude Code and Qwen Code chain them."""
    return [
        {
            "uuid": f"u{n}",
            "parentUuid": f"u{n - 1}" if n else None,
            "sessionId": "s-1",
            "timestamp": iso(n),
            **record,
        }
        for n, record in enumerate(records)
    ]


def test_the_calls_of_qwens_own_sub_agents_are_counted(saved):
    """Its memory extractor runs after the answer, and leaves only telemetry records."""

    def response(given, made, **more):
        counts = {"input_token_count": given, "output_token_count": made}
        event = {"event.name": "qwen-code.api_response", "model": "qwen3", **counts, **more}
        event["total_token_count"] = given + made
        return {"type": "system", "subtype": "ui_telemetry", "systemPayload": {"uiEvent": event}}

    counts = {"promptTokenCount": 120, "candidatesTokenCount": 30, "totalTokenCount": 150}
    answer = {"model": "qwen3", "message": gemini("model", ANSWER), "usageMetadata": counts}
    records = entries(
        {"type": "user", "message": gemini("user", QUESTION)},
        response(120, 30, response_id="r1"),
        {"type": "assistant", **answer},
        response(200, 50, response_id="r2", subagent_name="managed-auto-memory-extractor"),
    )
    found = total(saved(*records), "model_calls", "input_tokens", "output_tokens")
    assert found == {"model_calls": 2, "input_tokens": 320, "output_tokens": 80}


def claude_user(content, **more):
    return {"type": "user", "message": {"role": "user", "content": content}, **more}


def claude_reply(number, block):
    usage = {"input_tokens": 120, "output_tokens": 30}
    reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
    message = {"id": f"msg_{number}", "model": "claude-opus-4-6", "stop_reason": reason}
    return {"type": "assistant", "message": {**message, "content": [block], "usage": usage}}


def claude_session(tool="Bash", result=None, detail=None, meanwhile=()):
    block = {"type": "tool_result", "tool_use_id": "t1", "content": "ok", **(result or {})}
    return entries(
        claude_user(QUESTION),
        claude_reply(1, {"type": "tool_use", "id": "t1", "name": tool, "input": {}}),
        claude_user([block], toolUseResult=detail),
        *meanwhile,
        claude_reply(2, {"type": "text", "text": ANSWER}),
    )


def test_the_bookkeeping_of_todays_claude_code_brings_no_warning(saved):
    kinds = ("mode", "bridge-session", "file-history-delta", "worktree-state")
    path = saved(*claude_session(), *({"type": kind, "sessionId": "s-1"} for kind in kinds))
    assert "unknown" not in runspan("report", path).stderr


def test_a_total_says_that_it_lacks_a_sub_agent_whose_file_is_missing(saved):
    detail = {"status": "completed", "agentId": "a1", "totalTokens": 50_000, "totalToolUseCount": 9}
    found = total(saved(*claude_session("Agent", detail=detail)), "uncounted_calls", "input_tokens")
    assert found["uncounted_calls"] or found["input_tokens"] > 240


def test_what_the_user_types_while_claude_works_is_in_the_conversation(saved):
    typed = {"type": "queued_command", "prompt": "Skip the attic.", "commandMode": "prompt"}
    path = saved(*claude_session(meanwhile=[{"type": "attachment", "attachment": typed}]))
    assert "Skip the attic." in conversation(path)


def codex_session(tool, output):
    usage = {"input_tokens": 120, "cached_input_tokens": 0, "output_tokens": 30}
    info = {"total_token_usage": usage, "last_token_usage": usage}
    call = {"type": "function_call", "name": tool, "call_id": "c1", "arguments": "{}"}
    records = [
        ("session_meta", {"id": "thread-1", "model_provider": "openai", "source": "cli"}),
        ("event_msg", {"type": "task_started", "turn_id": "turn-1"}),
        ("turn_context", {"model": "gpt-5"}),
        ("event_msg", {"type": "user_message", "message": QUESTION}),
        ("response_item", call),
        ("response_item", {"type": "function_call_output", "call_id": "c1", "output": output}),
        ("event_msg", {"type": "token_count", "info": info}),
        ("event_msg", {"type": "task_complete", "turn_id": "turn-1"}),
    ]
    return [
        {"timestamp": iso(at), "type": kind, "payload": payload}
        for at, (kind, payload) in enumerate(records)
    ]


@pytest.mark.parametrize(
    ("tool", "output"),
    [
        ("exec_command", 'exec_command failed for `make`: CreateProcess { message: "Rejected" }'),
        ("write_stdin", "write_stdin failed: Unknown process id 7"),
    ],
    ids=["exec_command", "write_stdin"],
)
def test_a_codex_call_that_could_not_run_is_not_done(saved, tool, output):
    assert outcomes(saved(*codex_session(tool, output)), "tool") in (["failed"], ["rejected"])


def test_early_codex_writes_a_reply_after_its_count_and_after_an_interruption(saved):
    """That reply belongs to the call that was just counted, and the prompt stays cancelled."""
    usage = {"input_tokens": 120, "cached_input_tokens": 0, "output_tokens": 30}
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Looking"}]}
    records = [
        ("session_meta", {"id": "thread-1", "cli_version": "0.40.0"}),
        ("event_msg", {"type": "user_message", "message": QUESTION}),
        ("turn_context", {"model": "gpt-5"}),
        ("event_msg", {"type": "agent_reasoning", "text": "Looking"}),
        (
            "event_msg",
            {
                "type": "token_count",
                "info": dict.fromkeys(("total_token_usage", "last_token_usage"), usage),
            },
        ),
        ("event_msg", {"type": "turn_aborted", "reason": "interrupted"}),
        ("response_item", thought),
    ]
    path = saved(
        *(
            {"timestamp": iso(at), "type": kind, "payload": payload}
            for at, (kind, payload) in enumerate(records)
        )
    )
    assert outcomes(path, "dispatch") == ["cancelled"]
    assert total(path, "model_calls") == {"model_calls": 1}


def test_cumulative_reports_of_two_models_are_summed_by_model(tmp_path):
    with connect("file", path=tmp_path / "spans.json") as tel, tel.dispatch("a") as agent:
        for model, tokens in (("m1", 100), ("m2", 50), ("m1", 300)):
            agent.note(UsageReport(model=model, input=tokens, cumulative=True))
    groups = json.loads(printed("report", tmp_path / "spans.json", "--json"))["groups"]
    assert {group["key"]: group["input_tokens"] for group in groups} == {"m1": 300, "m2": 50}


def test_reading_a_session_with_tool_content_shows_what_a_failed_tool_was_asked(saved):
    """The file is the user's own, and nothing is sent. This is what they came to see."""
    asked = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "tree attic"}}
    failed = {"type": "tool_result", "tool_use_id": "t1", "content": "not found", "is_error": True}
    path = saved(*entries(claude_user(QUESTION), claude_reply(1, asked), claude_user([failed])))
    assert "tree attic" in conversation(path)
