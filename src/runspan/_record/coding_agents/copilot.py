"""GitHub Copilot CLI's saved `events.jsonl`, which has the input tokens only in its totals."""

from __future__ import annotations

import re
from typing import Any

from runspan._core.events import Compaction, Usage
from runspan._core.events.result import Outcome
from runspan._core.lines import Record
from runspan._record.coding_agents.agent import Agent, Call, report_by_model
from runspan._record.coding_agents.parser import SessionParser
from runspan._record.coding_agents.records import count, inner, objects, starts_with, word
from runspan._record.coding_agents.steps import Moment, Source

_EXIT_MARK = re.compile(r"<[^<>]*exit code (-?\d{1,9})>\s*\Z")
_FOOTER_CHARS = 200


class CopilotEvents(SessionParser):
    """The parser of Copilot CLI's saved sessions."""

    name = "copilot-events"
    agent_name = "copilot-cli"

    def __init__(self, source: Source, start: Moment) -> None:
        super().__init__(source, start)
        self._sub_agents: dict[Any, Agent] = {}  # by the call that started each
        self._launchers: dict[Any, Call] = {}
        self._asking: dict[Any, Any] = {}  # the calls that wait for approval, by request
        self._refused: set[Any] = set()
        self._own_commands: set[Any] = set()
        self._sent: Moment | None = None
        self._totals: Record = {}

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") in ("session.start", "session.resume") and "data" in record

    def read(self, record: Record, at: Moment) -> bool:
        kind, data = word(record.get("type")) or "", inner(record, "data")
        if "data" not in record or not ("." in kind or kind == "abort"):
            return False
        session = self.enter(data.get("sessionId") if kind == "session.start" else None, at)
        sub_agent = self._sub_agents.get(record.get("agentId") or data.get("parentToolCallId"))
        agent = sub_agent or session.agent
        if kind == "session.shutdown":
            self._totals = inner(data, "modelMetrics") or self._totals
        elif kind == "user.message" and not record.get("agentId"):
            session.prompt(data.get("content"), at)
        elif kind == "assistant.turn_start" and sub_agent is None:
            self._sent = at
        elif kind == "assistant.message":
            self._message(sub_agent or session.answering(at), data, at)
        elif agent is None:
            return True
        elif kind.startswith(("tool.", "permission.")):
            self._tool(agent, kind, data, at)
        elif kind.startswith("subagent."):
            self._sub_agent(agent, kind, data, at)
        elif kind == "session.error":
            agent.fail(data.get("errorType"), data.get("message"), at)
        elif kind == "abort":
            agent.cancel(at)
        elif kind == "session.compaction_complete":
            session.step.note(Compaction(), at)
        return True

    def _message(self, agent: Agent, data: Record, at: Moment) -> None:
        sent = None
        if agent not in self._sub_agents.values():
            sent, self._sent = self._sent, None
        key, calls = (
            data.get("apiCallId") or data.get("messageId"),
            objects(data.get("toolRequests")),
        )
        if reply := agent.replying(key or object(), at, model=data.get("model"), sent=sent):
            reply.count(Usage(output=count(data.get("outputTokens"))))
            reply.parts += filter(None, [word(data.get("content"))])
            reply.parts += [
                {**call, "type": "tool_call", "id": call.get("toolCallId")} for call in calls
            ]
        agent.result["output"] = data.get("content") or agent.result.get("output")
        for call in calls:
            self._start_tool(agent, call.get("name"), call, at)

    def _start_tool(self, agent: Agent, name: Any, call: Record, at: Moment) -> None:
        call_id = call.get("toolCallId")
        agent.start_tool(name, call_id, call.get("arguments"), at)
        if name == "task" and call_id in agent.calls:
            self._launchers[call_id] = agent.calls[call_id]

    def _tool(self, agent: Agent, kind: str, data: Record, at: Moment) -> None:
        call_id = data.get("toolCallId")
        if kind == "tool.user_requested":
            self._own_commands.add(call_id)
        elif call_id in self._own_commands:
            return
        elif kind == "tool.execution_start":
            self._start_tool(agent, data.get("toolName"), data, at)
            agent.let_run(call_id, at)
        elif kind == "permission.requested":
            self._asking[data.get("requestId")] = inner(data, "permissionRequest").get("toolCallId")
        elif kind == "permission.completed":
            call_id = self._asking.pop(data.get("requestId"), None) or call_id
            for each in (agent, *self._sub_agents.values()):
                each.let_run(call_id, at)
            if starts_with(inner(data, "result").get("kind"), "denied"):
                self._refused.add(call_id)
        elif kind == "tool.execution_complete":
            self._end_tool(agent, call_id, data, at)

    def _end_tool(self, agent: Agent, call_id: Any, data: Record, at: Moment) -> None:
        error = inner(data, "error")
        output = inner(data, "result").get("content") or error.get("message")
        exited = _EXIT_MARK.search((word(output) or "")[-_FOOTER_CHARS:])
        outcome: Outcome = "failed" if data.get("success") is False else "done"
        if call_id in self._refused or error.get("code") == "rejected":
            outcome = "rejected"
        self._refused.discard(call_id)
        code = int(exited[1]) if exited else None
        agent.end_tool(call_id, at, output, outcome=outcome, exit_code=code)

    def _sub_agent(self, agent: Agent, kind: str, data: Record, at: Moment) -> None:
        call_id = data.get("toolCallId")
        if kind == "subagent.started":
            call = self._launchers.pop(call_id, None) or agent.calls.get(call_id)
            prompt = call and inner(call.arguments).get("prompt")
            self._sub_agents[call_id] = agent.sub_agent(
                call, data.get("agentName"), at, prompt=prompt, model=data.get("model")
            )
        elif kind in ("subagent.completed", "subagent.failed") and call_id in self._sub_agents:
            child = self._sub_agents.pop(call_id)
            if kind == "subagent.failed":
                child.fail("agent_error", data.get("error"), at)
            else:
                child.conclude("done")
            child.end(at)

    def finish(self, exit_code: int | None = None) -> None:
        while self._sub_agents:
            self._sub_agents.popitem()[1].end()
        if self.session is not None:
            self.session.end_prompt()
            usages = {model: _usage(inner(given, "usage")) for model, given in self._totals.items()}
            report_by_model(self.session.step, [(m, u) for m, u in usages.items() if u.input])
        super().finish()
        self._totals = {}


def _usage(counts: Record) -> Usage:
    return Usage(
        input=count(counts.get("inputTokens")),
        output=count(counts.get("outputTokens")),
        cache_read=count(counts.get("cacheReadTokens")),
        cache_write=count(counts.get("cacheWriteTokens")),
        reasoning=count(counts.get("reasoningTokens")),
    )
