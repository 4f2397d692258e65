"""Reads `codex exec --json`, which shows tools and totals, but no times or model calls."""

from __future__ import annotations

from typing import Any

from runspan._core.events import Reasoning, Text, Usage, Warning
from runspan._core.events.usage import summed
from runspan._core.lines import Record
from runspan._record.coding_agents import codex, records
from runspan._record.coding_agents.agent import Agent, lone_agent
from runspan._record.coding_agents.parser import StreamParser
from runspan._record.coding_agents.records import inner
from runspan._record.coding_agents.steps import Moment, Source

_TYPES = (
    "thread.started",
    "turn.started",
    "turn.completed",
    "turn.failed",
    "item.started",
    "item.updated",
    "item.completed",
)
# The fields that hold each tool's arguments.
_TOOLS = {
    "command_execution": ("command",),
    "file_change": ("changes",),
    "mcp_tool_call": ("server", "arguments"),
    "web_search": ("query", "action"),
    "collab_tool_call": ("prompt",),
}


class CodexExec(StreamParser):
    """The parser of Codex's stream."""

    name = "codex-exec"
    timed = False

    def __init__(self, source: Source, start: Moment) -> None:
        super().__init__(source, start)
        self._thread: Any = None
        self._before_restarts: Usage | None = None
        self._latest: Usage | None = None

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        return kind == "thread.started" or (kind in _TYPES and "item" in record)

    def read(self, record: Record, at: Moment) -> bool:
        kind = record.get("type")
        if kind not in _TYPES and kind != "error":
            return False
        if kind == "thread.started" and record.get("thread_id") != self._thread:
            self.finish()
        if self.agent is None:
            thread = self._thread = record.get("thread_id")
            self.agent = lone_agent(self.source, codex.AGENT, at, key=thread, session=thread)
        agent = self.agent
        agent.step.extend_to(at)
        if kind in ("thread.started", "turn.started"):
            agent.drop_tools(at)
            agent.conclude("abandoned")
        elif kind == "turn.completed":
            agent.conclude("done", "completed")
            self._count(codex.usage_of(inner(record, "usage")))
        elif kind == "turn.failed":
            said = inner(record, "error").get("message")
            agent.conclude("failed", "error", error_type="turn_failed", message=said)
        elif kind == "error":  # often a mere notice of a retry
            agent.note(Warning(code="agent_error", message=record.get("message")), at)
        else:
            return _item(agent, record["item"], kind == "item.completed", at)
        return True

    def _count(self, total: Usage | None) -> None:
        """Takes the thread's running total. One that has fallen was restarted."""
        if total and self._latest and (total.input or 0) < (self._latest.input or 0):
            self._before_restarts = summed(self._before_restarts, self._latest)
        self._latest = total or self._latest

    def finish(self, exit_code: int | None = None) -> None:
        if self.agent is not None:
            self.agent.result["usage"] = summed(self._before_restarts, self._latest)
        super().finish(exit_code)
        self._before_restarts = self._latest = None


def _item(agent: Agent, item: Record, completed: bool, at: Moment) -> bool:
    """Reads one item, and returns False if its type is unknown."""
    kind = item.get("type", item.get("item_type"))
    if kind in _TOOLS:
        _tool(agent, item, _TOOLS[kind], completed, at)
    elif kind not in ("agent_message", "reasoning", "error", "todo_list"):
        return False
    elif completed and kind == "agent_message":
        agent.result["output"] = item.get("text")
        agent.note(Text(item.get("text")), at)
    elif completed and kind == "reasoning":
        agent.note(Reasoning(item.get("text")), at)
    elif completed and kind == "error":
        agent.note(Warning(code="agent_error", message=item.get("message")), at)
    return True


def _tool(agent: Agent, item: Record, fields: tuple[str, ...], completed: bool, at: Moment) -> None:
    call_id, name = item.get("id"), item.get("tool") or item.get("type", item.get("item_type"))
    arguments = {field: item[field] for field in fields if field in item}
    agent.start_tool(name, call_id, arguments, at.as_estimate if completed else at)
    if not completed:
        return
    status = item.get("status")
    failed = status in ("failed", "declined")
    if name == "spawn_agent" and not failed:
        for _ in item.get("receiver_thread_ids") or ():
            agent.unseen_sub_agent(agent.calls[call_id], None, at)
    output = item.get("aggregated_output", item.get("result"))
    code = records.exit_code(item.get("exit_code"))
    agent.end_tool(
        call_id,
        at,
        output or inner(item, "error").get("message"),
        outcome="failed" if failed else "done",
        error_type="declined" if status == "declined" else None,
        exit_code=code,
    )
