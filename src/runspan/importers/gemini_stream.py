"""`gemini --output-format stream-json`, which shows tools and totals, and no model calls."""

from __future__ import annotations

from msgspec.structs import astuple, replace

from runspan.events import Dispatch, Text, Usage, UsageReport, Warning
from runspan.importers.agent import Agent, unseen_agent
from runspan.importers.parser import Parser
from runspan.importers.records import count, inner, word
from runspan.importers.steps import Moment, Source
from runspan.lines import Record

_TYPES = ("init", "message", "tool_use", "tool_result", "error", "result")


class GeminiStream(Parser):
    """A turn is inferred: the text and the calls up to the next batch of results."""

    name = "gemini-stream"

    def __init__(self, source: Source, start: Moment) -> None:
        super().__init__(source, start)
        self._agent: Agent | None = None
        self._fragments: list[str] = []
        self._batch = 0
        self._replying = False
        self._last_error: object = None

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        return (kind == "init" and "session_id" in record) or (
            kind in _TYPES and "tool_id" in record
        )

    def read(self, record: Record, at: Moment) -> bool:
        kind = record.get("type")
        if kind not in _TYPES:
            return False
        if kind == "init":
            self.finish()
        if self._agent is None:
            payload = Dispatch("gemini-cli", model=word(record.get("model")))
            session = word(record.get("session_id"))
            self.root = self.source.start(payload, at, session, session=session)
            self._agent = Agent(self.root, "abandoned")
        agent = self._agent
        if kind == "message" and record.get("role") == "user":
            agent.result.setdefault("input", record.get("content"))
            agent.heard = at
        elif kind == "message":
            self._reply(agent, at)
            self._fragments.append(word(record.get("content")) or "")
        elif kind == "tool_use":
            self._reply(agent, at)
            self._batch += 1
            agent.start_tool(
                record.get("tool_name"), record.get("tool_id"), record.get("parameters"), at
            )
        elif kind == "tool_result":
            self._tool_result(agent, record, at)
        elif kind == "error":
            self._last_error = record.get("message")
            level = "warning" if record.get("severity") == "warning" else "error"
            agent.step.note(Warning("agent_error", self._last_error, level), at)  # type: ignore[arg-type]
        elif kind == "result":
            self._result(agent, record, at)
        agent.step.reach(at)
        return True

    def _reply(self, agent: Agent, at: Moment) -> None:
        if not self._replying:
            agent.next_turn(min(agent.heard, at).guessed)
            self._replying, self._batch = True, 0
        assert agent.turn is not None
        agent.turn.reach(at)

    def _end_reply(self, agent: Agent) -> None:
        text, self._fragments, self._replying = "".join(self._fragments), [], False
        if text and agent.turn is not None:
            agent.result["output"] = text
            agent.turn.note(Text(text), agent.turn.latest)

    def _tool_result(self, agent: Agent, record: Record, at: Moment) -> None:
        self._end_reply(agent)
        call_id, error = record.get("tool_id"), inner(record, "error")
        failed = record.get("status") == "error"
        if (call := agent.calls.get(call_id)) and call.name == "invoke_agent" and not failed:
            unseen_agent(call.step, word(inner(call.arguments).get("agent_name")), at)
        # A batch's results are printed together, once the last of them is in.
        at = at.guessed if self._batch > 1 else at
        error_type = word(error.get("type")) or "tool_error" if failed else None
        agent.end_tool(call_id, at, error.get("message") or record.get("output"), error_type)

    def _result(self, agent: Agent, record: Record, at: Moment) -> None:
        stats, error = inner(record, "stats"), inner(record, "error")
        agent.result["usage"] = _usage(stats)
        for model, counts in inner(stats, "models").items():
            agent.step.note(replace(UsageReport(*astuple(_usage(inner(counts)))), model=model), at)
        if record.get("status") == "success":
            agent.conclude("done", "completed")
        elif "Cancel" in str(error.get("type")):
            agent.conclude("cancelled", "cancelled")
        else:
            error_type, said = word(error.get("type")), error.get("message") or self._last_error
            agent.conclude(
                "failed", "error", error_type=error_type or "agent_error", error_message=said
            )

    def finish(self, exit_code: int | None = None) -> None:
        if (agent := self._agent) is not None:
            self._end_reply(agent)
            if exit_code is not None:
                agent.exited(exit_code)
            agent.end()
        self._agent = self.root = self._last_error = None


def _usage(stats: Record) -> Usage:
    return Usage(*(count(stats.get(name)) for name in ("input_tokens", "output_tokens", "cached")))
