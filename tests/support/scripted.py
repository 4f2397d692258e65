"""Runs that several tests trace."""

import contextlib

from runspan import Usage
from runspan import events as e

QUESTION, ANSWER = "Where is order A-1?", "It left on Monday."


def support_run(tel, session="s-1", question=QUESTION):
    """Two turns and a tool call: 300 tokens in, 30 out, for 0.03. Returns the agent's scope."""
    asked = {"role": "user", "content": question}
    call = {"type": "tool_use", "id": "c1", "name": "lookup", "input": {"order": "A-1"}}
    called = {"role": "assistant", "content": [call]}
    result = {"role": "tool", "tool_call_id": "c1", "content": '{"state": "sent"}'}
    with (
        tel.workflow("support", session=session, principal="u-17", tenant="acme"),
        tel.task("triage"),
        tel.attempt(),
        tel.dispatch("helper", input=question, tools=["lookup"]) as agent,
    ):
        with tel.turn():
            with tel.chat("m", provider="openai", input=[asked]) as chat:
                chat.record(output=called, usage=Usage(100, 10, cost=0.01))
            with tel.tool("lookup", call_id="c1", input=call["input"]) as tool:
                tool.record(output={"state": "sent"})
        with tel.turn(), tel.chat("m", provider="openai", input=[asked, called, result]) as chat:
            chat.record(output=ANSWER, usage=Usage(200, 20, cost=0.02), finish_reason="stop")
        agent.record(output=ANSWER)
    return agent


def every_note(said, did):
    """One of each note, with `said` in each content field and `did` in each tool content field."""
    return [
        e.Text(said),
        e.Reasoning(said),
        e.TextChunk(said, index=0),
        e.ReasoningChunk(said, index=0),
        e.ToolOutput(did, "c1", "stdout"),
        e.Phase("p" * 300),
        e.Warning("slow", said),
        e.Warning("slow", said),
        e.Retry(1, 3, 0.5, "Timeout", said),
        e.Fallback("model", "a", "b", "quota", "2026-01-01T00:00:00Z", said),
        e.ModelRoute("cheap", "b", "selected", 0.9),
        e.Permission("allow", "net", "lookup", "c1", "r1", said, did),
        e.Pause("approval", question=said),
        e.Resume("approval", paused_s=2.0, answer=said),
        e.Compaction("summary", "tokens", 9, 3, said),
        e.UsageReport(5, 2, 1, 1, 1, 0.1, "USD", "m", "openai", False, False),
        e.Budget("cost", 1.0, 2.0, "warn"),
        e.Raw(9, True, did),
        e.Stopped("completed"),
        e.Coverage(True, 1, 2, 3, "lookup", call_id="c1"),
        e.Evidence("record", "flagged", 3, 2, 1, False, False, [said]),
        e.Finding("fact", "c1", "answer", 1, 0, True),
        e.Decision("route", "a", "b", "r", 0, 1, (e.Condition("x", ">"),), "p", "m", 0.5, said),
        e.Decision(state={"s": said}, answers=[said]),
        e.Validation("lookup", "c1", True, 1, (e.Issue("a", "int", "str"),)),
        e.Check("lint", "end", 2, 1, 0, 0, 1),
    ]


def everything(tel, said="said", did="did", session="s-1"):
    """Every scope, field and note, with `said` as content and `did` as tool content."""
    call = {"id": "c1", "function": {"name": "lookup", "arguments": {"q": did}}}
    messages = [
        {"role": "user", "content": said},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": did},
    ]
    tools = [{"name": "lookup", "description": said, "parameters": {"type": "object"}}]
    request = {
        "max_tokens": 9, "temperature": 0.1, "top_p": 0.9, "top_k": 3, "frequency_penalty": 0.1,
        "presence_penalty": 0.1, "stop_sequences": ["."], "seed": 1, "choice_count": 2,
        "output_type": "text", "reasoning_level": "low", "previous_response_id": "r0",
        "server_address": "models.example", "server_port": 443,
    }  # fmt: skip
    with (
        tel.workflow("w", input=said, session=session, principal="ann", tenant="acme") as workflow,
        tel.task("t", input={"state": said, "messages": messages}) as task,
        tel.attempt(input=said) as attempt,
        tel.dispatch("a", description="Helps", input=said, system=said, tools=tools) as agent,
        tel.turn(input=said) as turn,
    ):
        with tel.chat("m", provider="openai", input=messages, system=said, **request) as chat:
            chat.chunk()
            chat.chunk()
            chat.record(usage=Usage(9, 4, 2, 1, 1, 0.1), response_id="r1", response_model="m-1")
            chat.record(output=messages[1], tools=tools, finish_reason="tool_calls")
        with tel.tool("lookup", call_id="c1", type="function", input={"q": did}) as tool:
            tool.record(output=[did])
        tel.tool("lookup", input=did).start().end(output={"a": did})
        tel.embeddings("e", input=said).start().end(usage=Usage(3), dimensions=2)
        found = [{"id": "d", "content": said}]
        tel.retrieval("docs", top_k=1, input=said).start().end(output=found)
        tel.operation("sandbox.acquire", input=said).start().end(output=said)
        for failing in (tel.tool("broken", input={"q": did}), tel.chat("m"), tel.dispatch("sub")):
            with contextlib.suppress(ValueError), failing:
                raise ValueError(said) from KeyError(said)
        tel.task("given up").start().end(error=said, reason="quota")
        for note in every_note(said, did):
            tel.note(note)
        tel.score("open", 1.0, label="ok", explanation=said, threshold=0.5, evaluator="llm")
        for scope in (workflow, task, attempt, agent, turn):
            scope.record(output=said)
        task.record(cache_hit=False)
        attempt.record(satisfied=True)
        agent.record(completed=True)
    tel.score("late", 0.5, explanation=said, target=str(agent.ref))
    return agent
