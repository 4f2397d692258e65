"""What Codex's files say in ways of their own."""

import pytest
from support.imports import counted, event, imported, of, prompts, roots, stamp, write
from support.needs import shared

PARENT = "019e0000-0000-7000-8000-000000000001"
CHILD = "019e0000-1000-7000-8000-000000000002"


def item(type, **payload):
    return "response_item", {"type": type, **payload}


def rollout(folder, thread, *work, first_second=0, **meta):
    """One task. With `work`, it has two model calls, and otherwise one."""
    said = [{"type": "output_text", "text": "Done"}]
    records = [
        ("session_meta", {"id": thread, "model_provider": "openai", "source": "cli", **meta}),
        event("task_started", turn_id=thread[:-1] + "f"),
        ("turn_context", {"model": "gpt-5"}),
        event("user_message", message="Fix it"),
        *((work[0], counted(1), *work[1:]) if work else ()),
        item("message", role="assistant", content=said),
        counted(2 if work else 1),
        event("task_complete"),
    ]
    lines = [
        {"timestamp": stamp(second), "type": type, "payload": payload}
        for second, (type, payload) in enumerate(records, first_second)
    ]
    return write(folder / f"rollout-2026-05-28T20-26-40-{thread}.jsonl", *lines)


def blocks(*texts):
    return [{"type": "input_text", "text": text} for text in texts]


SANDBOX = "failed in sandbox MacosSeatbelt with execution error: sandbox denied exec error"
QUOTED = "patch rejected by user\nexecution error: none\nScript failed\nExit code: 1"
CODEX_OUTPUTS = {
    "sandbox denial": (f"{SANDBOX}, exit code: 1, stdout: , stderr: ", "failed"),
    "execution error": ("execution error: No such file or directory (os error 2)", "failed"),
    "script failed": (blocks("Script failed\nWall time 0.2 seconds\nOutput:\n", "Oh"), "failed"),
    "patch rejected": ("patch rejected by user", "rejected"),
    "command rejected": ("exec command rejected by user", "rejected"),
    "quoted by a command": (f"Exit code: 0\nWall time: 0.1 seconds\nOutput:\n{QUOTED}", "done"),
    "quoted by a script": (
        blocks("Script completed\nWall time 0.1 seconds\nOutput:\n", QUOTED),
        "done",
    ),
}


@pytest.mark.parametrize("name", CODEX_OUTPUTS)
def test_codex_says_how_a_tool_ended_in_the_first_words_of_its_output(tmp_path, name):
    output, outcome = CODEX_OUTPUTS[name]
    call = item("function_call", name="shell", call_id="c1", arguments="{}")
    path = rollout(
        tmp_path, PARENT, call, item("function_call_output", call_id="c1", output=output)
    )
    (tool,) = of(imported(path), "tool")
    assert (tool.outcome, tool.is_error) == (outcome, outcome == "failed")


@pytest.mark.parametrize(("is_error", "outcome"), [(True, "failed"), (False, "done")])
def test_codex_mcp_tool_fails_with_its_error_flag(tmp_path, is_error, outcome):
    result = {"Ok": {"content": [{"type": "text", "text": "No note"}], "isError": is_error}}
    path = rollout(
        tmp_path,
        PARENT,
        item("function_call", name="edit", namespace="mcp__notes__", call_id="c1", arguments="{}"),
        event("mcp_tool_call_end", call_id="c1", result=result),
        item(
            "function_call_output", call_id="c1", output="Wall time: 0.1 seconds\nOutput:\nNo note"
        ),
    )
    assert [tool.outcome for tool in of(imported(path), "tool")] == [outcome]


STARTED = {"kind": "started", "agent_thread_id": CHILD, "agent_path": "/root/explore"}
SPAWNS = {
    "as an event": event("sub_agent_activity", event_id="c1", **STARTED),
    "as an item": event("item_completed", item={"type": "SubAgentActivity", "id": "c1", **STARTED}),
}


@pytest.mark.parametrize("form", SPAWNS)
def test_codex_sub_agent_named_only_by_its_activity_is_under_the_spawn(tmp_path, form):
    spawn = {"parent_thread_id": PARENT, "depth": 1, "agent_path": "/root/explore"}
    rollout(tmp_path, CHILD, first_second=6, source={"subagent": {"thread_spawn": spawn}})
    parent = rollout(
        tmp_path,
        PARENT,
        item(
            "function_call", name="spawn_agent", call_id="c1", arguments='{"task_name":"explore"}'
        ),
        SPAWNS[form],
        item("function_call_output", call_id="c1", output='{"task_name":"/root/explore"}'),
    )
    for path in (parent, tmp_path):
        spans = imported(path)
        (root,), (tool,) = roots(spans), of(spans, "tool")
        assert [chat for chat in of(spans, "chat") if tool.id in (s.id for s in chat.above())]
        assert root["runspan.usage.input_tokens"] == 300


def test_codex_fork_alone_has_its_own_session_and_none_of_its_parents_work():
    parent, fork = sorted((shared("samples") / "codex-rollout/fork").iterdir())
    (first,), spans = roots(imported(parent)), imported(fork)
    (second,) = roots(spans)
    assert first["gen_ai.conversation.id"] != second["gen_ai.conversation.id"]
    assert (len(prompts(spans, "codex")), second["runspan.usage.input_tokens"]) == (1, 30_295)
