"""Qwen Code, iFlow, OpenCode, Copilot and Gemini, and the real files of each."""

import json
from collections import Counter

import pytest
from support.cli import runspan
from support.imports import (
    START,
    imported,
    of,
    printed,
    prompts,
    roots,
    stamp,
    write,
    written_by_import,
)
from support.needs import SHARED, python, shared

FIGURES = SHARED / "samples" / "expected-more.json"
EXPECTED = json.loads(FIGURES.read_bytes()) if FIGURES.exists() else {"absent": {}}
TOKENS = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_write.input_tokens",
}


def total(spans, key):
    return sum(span.get(key, 0) for span in spans)


def differences(spans, want):
    """Each figure that is not as in `want`, as (found, wanted). Needs `--content`."""
    asked, tools = prompts(spans, want["agent"]), of(spans, "tool")
    counted = [s for s in of(spans, "chat") if any(s.get(key) for key in TOKENS.values())]
    found = {
        "sessions": [root.outcome for root in roots(spans)],
        "session ids": len({root.get("gen_ai.conversation.id") for root in roots(spans)} - {None}),
        "prompts": [span.outcome for span in asked],
        "prompts lost": [
            text
            for (text, _), span in zip(want["prompts"], asked, strict=False)
            if text and text not in span.get("gen_ai.input.messages", "")
        ],
        "model_calls": len(counted),
        "tool_calls": dict(Counter(span["gen_ai.tool.name"] for span in tools)),
        "tool_outcomes": dict(Counter(span.outcome for span in tools)),
        "sub_agents": len(of(spans, "dispatch")) - len(asked),
        "retries": sum(name == "runspan.retry" for span in spans for name, _ in span.events),
        "cost": round(total(roots(spans), "runspan.usage.cost"), 6),
        "zero for unknown": sum(s.get(TOKENS["input_tokens"]) == 0 for s in spans),
    }
    wanted = {
        **want,
        "session ids": len(want["sessions"]),
        "prompts": [outcome for _, outcome in want["prompts"]],
        "prompts lost": [],
        "cost": round(want["cost"] or 0, 6),
        "zero for unknown": 0,
    }
    for name, key in TOKENS.items():
        over_calls, reported = want[name] or 0, (want["reported_totals"] or {}).get(name) or 0
        found[name], wanted[name] = total(of(spans, "chat"), key), over_calls
        found[f"root {name}"] = total(roots(spans), f"runspan.usage.{name}")
        wanted[f"root {name}"] = max(over_calls, reported)
    return {key: (found[key], wanted[key]) for key in found if found[key] != wanted[key]}


def differences_of_trace(path, want):
    """The same for a back end's download, which `show`, `check` and `import` all read."""
    shown = json.loads(printed("show", path, "--json", "--no-fold"))["spans"]
    findings = json.loads(runspan("check", path, "--json").stdout or "{}")
    spans = imported(path)
    found = {
        "spans": (len(shown), len(spans)),
        "traces": len({span.trace for span in spans}),
        "roots": sorted(span.name for span in spans if span.parent is None),
        "errors": sum(span.is_error for span in spans),
        "services": sorted({span.service for span in spans}),
        "microseconds": sum((span.end - span.start) // 1000 for span in spans),
        "checked": "findings" in findings,
    }
    wanted = {**want, "spans": (want["spans"],) * 2, "checked": True}
    return {key: (found[key], wanted[key]) for key in found if found[key] != wanted[key]}


def judge(path, want):
    if "agent" in want:
        wrong = differences(imported(path, "--content"), want)
    else:
        wrong = differences_of_trace(path, want)
    assert not wrong, str(wrong)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_real_file_gives_its_true_figures(name):
    judge(shared("samples") / name, EXPECTED[name])


def figures(agent, asked, **given):
    """One session with one prompt, which ends well after two model calls."""
    return {
        "agent": agent, "sessions": ["done"], "prompts": [[asked, "done"]], "model_calls": 2,
        **dict.fromkeys([*TOKENS, "reported_totals", "cost"]), "sub_agents": 0, "retries": 0,
        **given,
    }  # fmt: skip


QWEN = {"input_tokens": 200, "output_tokens": 20, "cache_read_tokens": 160}
QWEN |= {"tool_calls": {"read_file": 1}, "tool_outcomes": {"failed": 1}}


def test_qwen_code_session_is_not_taken_for_claude(tmp_path):
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "thoughtsTokenCount": 4}
    usage |= {"cachedContentTokenCount": 80, "totalTokenCount": 110}
    call = {"id": "c1", "name": "read_file"}
    reply = {"model": "qwen3-coder-plus", "usageMetadata": usage}
    verdict = {"toolCallResult": {"callId": "c1", "status": "error"}}
    steps = [
        ("user", "user", {"text": "Read it"}, {}),
        ("assistant", "model", {"functionCall": {**call, "args": {}}}, reply),
        (
            "tool_result",
            "user",
            {"functionResponse": {**call, "response": {"error": "No"}}},
            verdict,
        ),
        ("assistant", "model", {"text": "Done"}, reply),
    ]
    records = [
        {"uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None, "sessionId": "s1", "type": type}
        | {"timestamp": stamp(n), "version": "0.12.3", "message": {"role": role, "parts": [part]}}
        | more
        for n, (type, role, part, more) in enumerate(steps)
    ]
    judge(write(tmp_path / "s1.jsonl", *records), figures("qwen-code", "Read it", **QWEN))


def test_qwen_code_stream_is_not_taken_for_claude(tmp_path):
    def reply(id, block, **usage):
        usage = {"input_tokens": 0, "output_tokens": 0, **usage}
        message = {"id": id, "role": "assistant", "model": "qwen3-coder-plus", "content": [block]}
        return {"type": "assistant", "message": {**message, "usage": usage}}

    usage = {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 80}
    usage["total_tokens"] = 110
    failed = {"type": "tool_result", "tool_use_id": "c1", "is_error": True, "content": "No"}
    both = {key: 2 * count for key, count in usage.items()}
    records = [
        {"type": "system", "subtype": "init", "qwen_code_version": "0.12.3"},
        reply("m1", {"type": "thinking", "thinking": "Hm"}),
        reply("m2", {"type": "tool_use", "id": "c1", "name": "read_file", "input": {}}, **usage),
        {"type": "user", "message": {"role": "user", "content": [failed]}},
        reply("m3", {"type": "text", "text": "Done"}, **usage),
        {"type": "result", "subtype": "success", "is_error": False, "usage": both},
    ]
    path = write(tmp_path / "run.jsonl", *({**record, "session_id": "s1"} for record in records))
    judge(path, figures("qwen-code", None, **QWEN))
    providers = [chat.get("gen_ai.provider.name") for chat in of(imported(path), "chat")]
    assert len(providers) == 2 and "anthropic" not in providers


def test_iflow_calls_are_not_said_to_be_anthropics():
    spans = imported(shared("samples") / "iflow-transcript/repeated-tool-calls.jsonl")
    assert "anthropic" not in {span.get("gen_ai.provider.name") for span in spans}


def opencode_step(second, reason, *tools):
    tokens = {
        "total": 114,
        "input": 20,
        "output": 10,
        "reasoning": 4,
        "cache": {"read": 80, "write": 0},
    }
    time = {"start": (START + second) * 1000 + 100, "end": (START + second) * 1000 + 600}
    parts = [
        {"type": "step-start"},
        *(
            {
                "type": "tool",
                "tool": name,
                "callID": f"c{n}",
                "state": {"input": {}, "time": time, **state},
            }
            for n, (name, state) in enumerate(tools)
        ),
        {"type": "step-finish", "reason": reason, "cost": 0.01, "tokens": tokens},
    ]
    place = {"sessionID": "ses_1", "messageID": f"msg_{second}"}
    return [{"id": f"prt_{second}{n}", **place, **part} for n, part in enumerate(parts)]


OPENCODE_STEPS = [
    opencode_step(
        1,
        "tool-calls",
        ("bash", {"status": "completed", "output": "", "metadata": {"exit": 1}}),
        ("read", {"status": "error", "error": "File not found"}),
        ("task", {"status": "completed", "output": "Fine", "metadata": {"sessionId": "ses_2"}}),
    ),
    opencode_step(2, "stop"),
]
OPENCODE = {"input_tokens": 200, "output_tokens": 28, "cache_read_tokens": 160, "cost": 0.02}
OPENCODE |= {"tool_calls": {"bash": 1, "read": 1, "task": 1}, "sub_agents": 1}
OPENCODE |= {"tool_outcomes": {"failed": 2, "done": 1}}


def opencode_stream(*more):
    types = {"step-start": "step_start", "tool": "tool_use", "step-finish": "step_finish"}
    records = [{"type": types[p["type"]], "part": p} for step in OPENCODE_STEPS for p in step]
    return [
        {"timestamp": (START + 1) * 1000 + 300 * n, "sessionID": "ses_1", **record}
        for n, record in enumerate([*records, *more])
    ]


def test_opencode_stream_has_failed_tools_reasoning_and_a_sub_agent(tmp_path):
    judge(write(tmp_path / "run.jsonl", *opencode_stream()), figures("opencode", None, **OPENCODE))


def test_opencode_stream_is_traced_live_and_fails_with_its_error(tmp_path):
    error = {"type": "error", "error": {"name": "APIError", "data": {"statusCode": 429}}}
    path, out = write(tmp_path / "run.jsonl", *opencode_stream(error)), tmp_path / "live.jsonl"
    ran = python("-m", "runspan", "exec", "--trace", out, "--", "cat", path)
    assert ran.stdout == path.read_text()
    spans = imported(out)
    assert ([root.outcome for root in roots(spans)], len(of(spans, "tool"))) == (["failed"], 3)


def test_opencode_export_is_a_saved_session(tmp_path):
    def message(second, role, parts, **more):
        time = {"created": (START + second) * 1000, "completed": (START + second) * 1000 + 900}
        info = {"id": f"msg_{second}", "sessionID": "ses_1", "role": role, "time": time, **more}
        return {"info": info, "parts": parts}

    messages = [message(0, "user", [{"id": "prt_0", "type": "text", "text": "Fix it"}])]
    for second, parts in enumerate(OPENCODE_STEPS, 1):
        totals = {key: parts[-1][key] for key in ("cost", "tokens")}
        model = {"modelID": "gpt-5", "providerID": "openai", "finish": parts[-1]["reason"]}
        messages.append(message(second, "assistant", parts, parentID="msg_0", **model, **totals))
    info = {"id": "ses_1", "projectID": "global", "time": {"created": START * 1000}}
    path = tmp_path / "session.json"
    path.write_text(json.dumps({"info": info, "messages": messages}, indent=2))
    judge(path, figures("opencode", "Fix it", **OPENCODE))
    assert {chat.name for chat in of(imported(path), "chat")} == {"chat gpt-5"}

    # OpenCode's own message for a subtask has no step and no tokens, and is no model call.
    tool = next(part for part in OPENCODE_STEPS[0] if part["type"] == "tool")
    subtask = tool | {"id": "prt_9", "callID": "call_9"}
    messages.insert(1, message(1, "assistant", [subtask], id="msg_own", modelID="gpt-5"))
    path.write_text(json.dumps({"info": info, "messages": messages}, indent=2))
    assert len(of(imported(path), "chat")) == len(OPENCODE_STEPS)


@pytest.mark.parametrize(
    ("verdict", "outcome", "seconds"),
    [("approved", "done", 2), ("denied-interactively-by-user", "rejected", 0)],
)
def test_copilot_tool_starts_when_it_is_approved(tmp_path, verdict, outcome, seconds):
    call = {"toolCallId": "c1", "arguments": {}}
    reply = {"model": "gpt-5-mini", "outputTokens": 10}
    events = [
        (0, "session.start", {"sessionId": "s1", "version": 1, "producer": "copilot-agent"}),
        (1, "user.message", {"content": "Fix it"}),
        (
            2,
            "assistant.message",
            {**reply, "apiCallId": "a1", "toolRequests": [{**call, "name": "bash"}]},
        ),
        (2, "tool.execution_start", {**call, "toolName": "bash"}),
        (2, "permission.requested", {"requestId": "r1", "permissionRequest": {"toolCallId": "c1"}}),
        (
            60,
            "permission.completed",
            {"requestId": "r1", "toolCallId": "c1", "result": {"kind": verdict}},
        ),
        (
            60 + seconds,
            "tool.execution_complete",
            {"toolCallId": "c1", "success": outcome == "done"},
        ),
        (
            63,
            "assistant.message",
            {**reply, "apiCallId": "a2", "content": "Done", "toolRequests": []},
        ),
    ]
    records = [
        {"type": type, "data": data, "id": f"e{n}", "timestamp": stamp(second)}
        | {"parentId": f"e{n - 1}" if n else None}
        for n, (second, type, data) in enumerate(events)
    ]
    (tool,) = of(imported(write(tmp_path / "events.jsonl", *records)), "tool")
    assert (tool.outcome, tool.seconds) == (outcome, pytest.approx(seconds, abs=0.01))


def test_gemini_call_that_the_user_cancelled_cancels_its_prompt(tmp_path):
    said = {"error": "[Operation Cancelled] Reason: User cancelled the operation."}
    call = {"id": "c1", "name": "run_shell_command"}
    call |= {"args": {}, "result": [{"functionResponse": {**call, "response": said}}]}
    call |= {"status": "cancelled", "timestamp": stamp(9)}
    tokens = {"input": 100, "output": 10, "cached": 0, "thoughts": 4, "tool": 0, "total": 114}
    reply = {"type": "gemini", "content": "", "model": "gemini-2.5-pro", "tokens": tokens}
    messages = [
        {"id": "m1", "timestamp": stamp(0), "type": "user", "content": "Run it"},
        {"id": "m2", "timestamp": stamp(1), **reply, "toolCalls": [call]},
    ]
    chat = {"sessionId": "s1", "projectHash": "0" * 64, "startTime": stamp(0), "messages": messages}
    spans = imported(write(tmp_path / "session.json", chat))
    assert [span.outcome for span in of(spans, "dispatch") + of(spans, "tool")] == ["cancelled"] * 2


NEW_FORMATS = ("gemini-chat", "copilot-events", "pi-session", "opencode-run")


def test_folders_of_the_new_formats_are_read_whole():
    shared("samples")
    wanted = sum(
        len(row["sessions"]) for name, row in EXPECTED.items() if name.startswith(NEW_FORMATS)
    )
    assert len(roots(imported(*(shared("samples") / name for name in NEW_FORMATS)))) == wanted


@pytest.mark.parametrize("name", NEW_FORMATS)
def test_new_formats_keep_content_back_until_it_is_asked_for(name):
    asked = [
        text for key, row in EXPECTED.items() if key.startswith(name) for text, _ in row["prompts"]
    ]
    private = [text for text in asked if text] + ["echo hello", "echo recovered", "nonexistent"]
    written = written_by_import(shared("samples") / name)
    assert "execute_tool" in written and [text for text in private if text in written] == []
