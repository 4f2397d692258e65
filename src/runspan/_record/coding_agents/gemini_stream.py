"""`gemini --output-format stream-json`, which shows tools and totals, and no model calls."""

from __future__ import annotations

from typing import Any

from runspan._core.events import Text, Usage, Warning
from runspan._core.lines import Record
from runspan._record.coding_agents import gemini
from runspan._record.coding_agents.agent import Agent, lone_agent, report_by_model
from runspan._record.coding_agents.parser import StreamParser
from runspan._record.coding_agents.records import count, inner, word
from runspan._record.coding_agents.steps import Moment, Source

_TYPES = ("init", "message", "tool_use", "tool_result", "error", "result")


class GeminiStream(StreamParser):
    """The parser of Gemini CLI's stream. A turn is the text and calls up to the next results."""

    name = "gemini-stream"

    def __init__(self, source: Source, start: Moment) -> None:
        super().__init__(source, start)
        self._fragments: list[str] = []
        self._batch = 0
        self._replying = False
        self._last_error: object = None

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        return "session_id" in record if kind == "init" else kind in _TYPES and "tool_id" in record

    def read(self, record: Record, at: Moment) -> bool:
        kind, session = record.get("type"), record.get("session_id")
        if kind not in _TYPES:
            return False
        if kind == "init":
            self.finish()
        agent = self.agent = self.agent or lone_agent(
            self.source, gemini.AGENT, at, key=session, session=session, model=record.get("model")
        )
        if kind == "message" and record.get("role") == "user":
            agent.result.setdefault("input", record.get("content"))
            agent.note_input(at)
        elif kind == "message":
            self._reply(agent, at)
            self._fragments.append(word(record.get("content")) or "")
        elif kind == "tool_use":
            self._reply(agent, at)
            self._batch += 1
            arguments = record.get("parameters")
            agent.start_tool(record.get("tool_name"), record.get("tool_id"), arguments, at)
        elif kind == "tool_result":
            self._tool_result(agent, record, at)
        elif kind == "error":
            self._last_error = record.get("message")
            level: Any = "warning" if record.get("severity") == "warning" else "error"
            agent.note(Warning(code="agent_error", message=self._last_error, level=level), at)
        elif kind == "result":
            agent.step.extend_to(at)
            self._result(agent, record, at)
        agent.step.extend_to(at)
        return True

    def _reply(self, agent: Agent, at: Moment) -> None:
        if not self._replying:
            agent.next_turn(at)
            self._replying, self._batch = True, 0
        (agent.turn or agent.step).extend_to(at)

    def _end_reply(self, agent: Agent) -> None:
        text, self._fragments, self._replying = "".join(self._fragments), [], False
        if text and agent.turn is not None:
            agent.result["output"] = text
            agent.turn.note(Text(text), agent.turn.latest)

    def _tool_result(self, agent: Agent, record: Record, at: Moment) -> None:
        self._end_reply(agent)
        call_id, error = record.get("tool_id"), inner(record, "error")
        failed = record.get("status") == "error"
        if not failed:
            gemini.note_sub_agent(agent, call_id, at)
        agent.end_tool(
            call_id,
            at.as_estimate if self._batch > 1 else at,  # A batch's results are printed together.
            error.get("message") or record.get("output"),
            outcome="failed" if failed else "done",
            error_type=word(error.get("type")),
        )

    def _result(self, agent: Agent, record: Record, at: Moment) -> None:
        stats, error = inner(record, "stats"), inner(record, "error")
        agent.result["usage"] = _usage(stats)
        usages = (
            (model, _usage(inner(counts))) for model, counts in inner(stats, "models").items()
        )
        report_by_model(agent.step, [(model, usage) for model, usage in usages if usage])
        if record.get("status") == "success":
            agent.conclude("done", "completed")
        elif "Cancel" in str(error.get("type")):
            agent.cancel(at)
        else:
            agent.conclude(
                "failed",
                "error",
                error_type=word(error.get("type")) or "agent_error",
                message=error.get("message") or self._last_error,
            )

    def finish(self, exit_code: int | None = None) -> None:
        if self.agent is not None:
            self._end_reply(self.agent)
        super().finish(exit_code)
        self._last_error = None


def _usage(stats: Record) -> Usage | None:
    usage = Usage(
        input=count(stats.get("input_tokens")),
        output=count(stats.get("output_tokens")),
        cache_read=count(stats.get("cached")),
    )
    return usage if usage.input or usage.output else None
