"""One story in each agent's format: a prompt, a command that fails, and an answer.

Where the format has counts, the two model calls read 100 and 200 tokens, and write 10 and 20.
"""

import itertools

PROMPT, ANSWER, COMMAND = "Run the tests.", "One test fails.", {"command": "pytest"}
START_MS = 1_767_225_600_000
FAILED = {"id": "c1", "name": "run_shell_command", "response": {"output": "1 failed\nExit Code: 1"}}


def at(second):
    return f"2026-01-01T00:00:{second:02}.000Z"


def in_order(records):
    return [{**record, "timestamp": at(second)} for second, record in enumerate(records)]


def copilot():
    call = {"toolCallId": "c1", "name": "bash", "arguments": COMMAND}
    result = {"content": "1 failed\n<exited with exit code 1>"}
    usage = {"inputTokens": 300, "outputTokens": 30}
    events = [
        ("session.start", {"sessionId": "s-1"}),
        ("user.message", {"content": PROMPT}),
        ("assistant.message", {"messageId": "m1", "toolRequests": [call], "outputTokens": 10}),
        ("permission.requested", {"requestId": "r1", "permissionRequest": {"toolCallId": "c1"}}),
        ("permission.completed", {"requestId": "r1", "result": {"kind": "approved"}}),
        ("tool.execution_complete", {"toolCallId": "c1", "success": True, "result": result}),
        ("assistant.message", {"messageId": "m2", "content": ANSWER, "outputTokens": 20}),
        ("session.shutdown", {"modelMetrics": {"m": {"usage": usage}}}),
    ]
    return in_order({"type": kind, "data": data} for kind, data in events)


def pi():
    def reply(block, reason, output):
        usage = {"input": 4 * output, "cacheRead": 6 * output, "output": output}
        fields = {"model": "m", "content": [block], "stopReason": reason, "usage": usage}
        return {"role": "assistant", **fields}

    printed = [{"type": "text", "text": "1 failed\n\nCommand exited with code 1"}]
    messages = [
        {"role": "user", "content": PROMPT},
        reply(
            {"type": "toolCall", "id": "c1", "name": "bash", "arguments": COMMAND}, "toolUse", 10
        ),
        {"role": "toolResult", "toolCallId": "c1", "isError": True, "content": printed},
        reply({"type": "text", "text": ANSWER}, "stop", 20),
    ]
    header = {"type": "session", "version": 3, "id": "s-1"}
    return in_order([header, *({"type": "message", "message": each} for each in messages)])


def _opencode_steps():
    def finish(reason, output):
        tokens = {"input": 4 * output, "cache": {"read": 6 * output}, "output": output}
        return {"type": "step-finish", "reason": reason, "tokens": tokens}

    state = {"status": "completed", "input": COMMAND, "output": "1 failed", "metadata": {"exit": 1}}
    tool = {"type": "tool", "tool": "bash", "callID": "c1", "state": state}
    return [
        [{"type": "step-start"}, tool, finish("tool-calls", 10)],
        [{"type": "step-start"}, {"type": "text", "text": ANSWER}, finish("stop", 20)],
    ]


def opencode_run():
    return [
        {"type": part["type"], "timestamp": START_MS + 1000 * i, "sessionID": "s-1", "part": part}
        for i, part in enumerate(itertools.chain(*_opencode_steps()))
    ]


def opencode_export():
    said = [("user", [{"type": "text", "text": PROMPT}])]
    said += [("assistant", parts) for parts in _opencode_steps()]
    messages = [
        {"info": {"role": role, "time": {"created": START_MS + 1000 * i}}, "parts": parts}
        for i, (role, parts) in enumerate(said)
    ]
    return [{"info": {"id": "s-1", "time": {"created": START_MS}}, "messages": messages}]


def gemini_chat():
    call = {"id": "c1", "name": "run_shell_command", "args": COMMAND, "status": "success"}
    call["result"] = [{"functionResponse": FAILED}]
    asks = {"id": "2", "type": "gemini", "model": "m", "tokens": {"input": 100, "output": 10}}
    tokens = {"input": 200, "output": 15, "thoughts": 5}
    messages = [
        {"id": "1", "type": "user", "content": PROMPT},
        asks,
        asks | {"toolCalls": [call]},  # It is written again once its tool has run.
        {"id": "3", "type": "gemini", "model": "m", "content": ANSWER, "tokens": tokens},
    ]
    return [{"sessionId": "s-1", "projectHash": "p", "startTime": at(0)}, *in_order(messages)]


def _as_claude_saves_it(session, records):
    return in_order(
        {"sessionId": session, "uuid": f"u{i}", "parentUuid": f"u{i - 1}" if i else None, **record}
        for i, record in enumerate(records)
    )


def qwen():
    def record(kind, part, **more):
        return {"type": kind, "message": {"parts": [part]}, **more}

    def counts(output):
        return {"promptTokenCount": 10 * output, "candidatesTokenCount": output}

    call = {"id": "c1", "name": "run_shell_command", "args": COMMAND}
    records = [
        record("user", {"text": PROMPT}),
        record("assistant", {"functionCall": call}, model="m", usageMetadata=counts(10)),
        record("tool_result", {"functionResponse": FAILED}, toolCallResult={"status": "success"}),
        record("assistant", {"text": ANSWER}, model="m", usageMetadata=counts(20)),
    ]
    return _as_claude_saves_it("s-1", records)


def iflow():
    def record(role, content):
        return {"type": role, "message": {"role": role, "model": "m", "content": content}}

    call = {"type": "tool_use", "id": "c1", "name": "run_shell_command", "input": COMMAND}
    content = {"responseParts": {"functionResponse": FAILED}}
    records = [
        record("user", PROMPT),
        record("assistant", [call]),
        record("user", [{"type": "tool_result", "tool_use_id": "c1", "content": content}]),
        record("assistant", [call, {"type": "text", "text": ANSWER}]),  # It repeats the call.
    ]
    return _as_claude_saves_it("session-1", records)


# By format: the agent's name, and the records.
SESSIONS = {
    "copilot-events": ("copilot-cli", copilot()),
    "pi-session": ("pi", pi()),
    "opencode-run": ("opencode", opencode_run()),
    "opencode-export": ("opencode", opencode_export()),
    "gemini-chat": ("gemini-cli", gemini_chat()),
    "qwen-transcript": ("qwen-code", qwen()),
    "iflow-transcript": ("iflow", iflow()),
}
